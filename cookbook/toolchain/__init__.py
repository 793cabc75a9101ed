"""From a PyTorch model to a checked bundle: load, export, quantize and evaluate."""
