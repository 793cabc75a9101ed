"""Checkpoints and their torch modules."""

import warnings

# The hub's download bar asks for Jupyter widgets. Its plain form is the one that papermill shows.
warnings.filterwarnings("ignore", message="IProgress not found")
