"""Calibration, and the search for the layers that stay float."""
