"""Teaching a tower with fewer tokens to give the answers of the full one."""
