"""Decisions from distances: thresholds, verification, identification and tracking."""
