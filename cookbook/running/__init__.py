"""Running notebooks, and checking what they record."""
