"""Parity, recall, time and memory."""
