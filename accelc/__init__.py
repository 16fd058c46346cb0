"""Compile an ONNX vision network into a verified Zynq-7020 accelerator."""
