"""Retrievers for other frameworks. Each module imports its framework, which you install."""
