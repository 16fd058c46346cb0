from accelc.cli import main

main()
