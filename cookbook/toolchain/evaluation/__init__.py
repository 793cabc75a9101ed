"""Comparing, auditing and scoring bundles."""
