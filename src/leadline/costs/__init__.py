"""Cost formulas: FLOPs, KV-cache memory, latency, attention dilution and prices."""
