"""Indexing: scan files, analyze them into blocks, and keep a store up to date."""
