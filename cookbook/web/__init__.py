"""The page of `cookbook serve`. It calls nothing of the library but its public methods."""
