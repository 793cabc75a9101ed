"""MNN, through ONNX."""
