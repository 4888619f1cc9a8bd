"""Recognize the text of page images with the Tesseract program."""
