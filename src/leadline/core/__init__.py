"""Types, exceptions, paths and serialization that every package shares."""
