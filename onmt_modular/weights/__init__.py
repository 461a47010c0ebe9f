"""A model as an `Architecture` and named arrays, with its readers and stored formats."""
