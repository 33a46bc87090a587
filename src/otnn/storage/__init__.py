"""Atomic file writes, hashing, the artifact cache and the versions in its keys."""
