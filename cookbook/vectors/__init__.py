"""Unit vectors, and search among them."""

from cookbook.vectors.gallery import Gallery

__all__ = ["Gallery"]
