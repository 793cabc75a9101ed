"""Snapshots, and the bundles that they build."""
