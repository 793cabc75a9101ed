"""ONNX Runtime, and the ONNX graphs that other converters start from."""
