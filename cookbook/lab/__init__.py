"""What notebooks need besides the API: running and checking them, plots and trial data."""
