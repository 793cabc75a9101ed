"""Whole jobs: building, exporting, quantizing, evaluating and training."""
