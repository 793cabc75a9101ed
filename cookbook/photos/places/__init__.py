"""The gazetteer: compiling it on the host, and reading it on the device."""
