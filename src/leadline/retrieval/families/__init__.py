"""Families of documents, and the text in force across them."""
