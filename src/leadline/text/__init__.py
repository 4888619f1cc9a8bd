"""Sentence splitting, terms, quantities and language detection."""
