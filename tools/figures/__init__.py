"""`make bench`: every figure in the docs, measured again and set into its page."""
