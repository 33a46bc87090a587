"""Labeled corpora: the built-in catalog, downloads, user corpora and splits."""
