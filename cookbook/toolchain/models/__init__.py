"""Checkpoints and their torch modules."""

import logging
import warnings

# The hub's download bar asks for Jupyter widgets. Its plain form is the one that papermill shows.
warnings.filterwarnings("ignore", message="IProgress not found")

# transformers imports torchao where litert-torch brought it, and that complains of having no GPU.
for _name in ("torchao", "torch.utils._pytree"):
    logging.getLogger(_name).addFilter(lambda record: record.levelno > logging.WARNING)
