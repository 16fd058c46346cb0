"""Runs the command in its arguments, and then prints the most bytes that the command held.

Linux starts a child's count at its parent's size, so the parent has to be a process as small as this one.
"""

import resource
import subprocess
import sys

if __name__ == "__main__":
    subprocess.run(sys.argv[1:], check=False)
    print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
