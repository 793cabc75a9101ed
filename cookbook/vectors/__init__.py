"""Unit vectors, and exact search among them."""

from cookbook.vectors.gallery import Gallery

__all__ = ["Gallery"]
