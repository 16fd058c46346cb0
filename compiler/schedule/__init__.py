"""Engine selection, fusion, tiling, allocation and instruction generation."""
