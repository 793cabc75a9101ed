"""A library of photos: finding files, storing vectors, keeping both up to date."""
