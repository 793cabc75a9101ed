"""Whole jobs: building a snapshot, running notebooks, the demo data."""
