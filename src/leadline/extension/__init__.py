"""Context window extension with RoPE scaling, and perplexity evaluation."""
