"""Lines and pairs in and out, tokenizers and protected spans."""
