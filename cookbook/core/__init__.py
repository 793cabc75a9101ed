"""What every layer shares: errors, the snapshot and the bundle."""
