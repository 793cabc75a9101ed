"""Speed and memory, as ratios beside peers that run in the same benchmark."""
