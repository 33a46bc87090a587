"""Device-specific parts of the packed forward pass."""
