"""Edge Cookbook: from a PyTorch checkpoint to a model that runs on a device."""

import os

__all__ = ["__version__"]
__version__ = "0.1.0"

# Both libraries read these once, on import, and report home without them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
