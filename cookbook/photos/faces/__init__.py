"""People in a library: their faces, the groups of those, and what the owner said of them."""
