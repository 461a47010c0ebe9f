"""One neutral description of a model: an `Architecture` and named arrays."""
