"""Access labels: the rules, where they are stored, and how they follow files."""
