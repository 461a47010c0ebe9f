"""The systems that the benchmarks compare with, called as their users would call them."""
