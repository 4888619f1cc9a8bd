"""Select the documents that a question names, and search only those."""
