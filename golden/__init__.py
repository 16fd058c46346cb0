"""The quantized graph, its arithmetic, and the NumPy model that the RTL must equal."""
