"""ExecuTorch, PyTorch's own runtime, with XNNPACK on the CPU."""
