"""Looking inside a graph: its layers' values and times, and what is worth rewriting."""
