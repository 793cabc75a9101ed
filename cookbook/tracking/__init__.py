"""Multi-object tracking: from a detector's boxes to tracks."""
