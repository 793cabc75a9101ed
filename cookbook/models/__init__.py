"""Checkpoints and their torch modules."""
