"""Verification and identification: thresholds, their calibration, and feature health."""
