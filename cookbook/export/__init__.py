"""From a torch module to a static graph."""
