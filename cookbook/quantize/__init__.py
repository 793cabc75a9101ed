"""Int8 graphs, and the measurements that decide which layers stay float."""
