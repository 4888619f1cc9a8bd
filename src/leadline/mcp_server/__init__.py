"""The Model Context Protocol server, which gives an agent six read-only tools."""
