"""The sweep strategy: extract findings from every shard, verify them and combine them."""
