"""Torch networks, and scorers that run an encoder."""
