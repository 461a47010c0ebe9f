"""File formats, one module each, and in `memories` the sets of files that are read as pairs."""
