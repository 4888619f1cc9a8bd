"""Rank chunks of text for a query."""
