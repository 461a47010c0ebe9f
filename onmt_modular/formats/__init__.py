"""Files in and out: lines of text, YAML and translation memories."""
