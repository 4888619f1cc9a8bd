"""The review table: the same typed fields, read from each of many documents."""
