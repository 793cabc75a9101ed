"""Graphs that run: the runner contract, its runtimes, and a bundle's encoders."""
