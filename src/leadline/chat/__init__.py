"""Conversations within a token budget: `fit` for any chat loop, `Chat` for `leadline chat`."""
