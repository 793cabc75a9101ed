"""Plots and tables for notebooks."""
