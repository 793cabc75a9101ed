"""Data to run on: from packages, made up, or a user's clips and sequences."""
