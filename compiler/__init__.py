"""From an ONNX file to a build."""
