"""From an ONNX file to a float graph of the operations that the hardware has."""
