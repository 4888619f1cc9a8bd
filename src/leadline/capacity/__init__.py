"""Token counts and capacity planning: memory, latency and cost estimates."""
