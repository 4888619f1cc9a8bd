"""Fit a message history into a token budget, and extract a user's standing requirements."""
