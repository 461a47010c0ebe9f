"""The command line, and recipes that join the layers below."""
