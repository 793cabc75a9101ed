"""Classifying windows of frames on a device, alone or with a server."""
