"""Photo search: the library, its places, and queries."""
