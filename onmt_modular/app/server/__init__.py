"""The translation server: its HTTP API, the batching of requests, and a web page."""

from onmt_modular.app.server.api import create_app, serve

__all__ = ["create_app", "serve"]
