"""The PYNQ driver. It runs on the board, so it keeps to Python 3.10, NumPy 1.21, Pillow and pynq."""
