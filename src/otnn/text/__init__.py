"""Text normalization and preprocessing."""
