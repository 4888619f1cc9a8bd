"""The tools. Each takes a `ToolContext` and its arguments, and returns a `ResultPage`."""
