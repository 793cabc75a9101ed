"""The manual's table of architectures by runtimes. `python -m tools.models` measures it."""
