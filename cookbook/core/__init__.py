"""What every layer shares: errors, files, processes, progress and the cache."""
