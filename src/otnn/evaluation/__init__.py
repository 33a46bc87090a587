"""Scores, significance tests and analyses of finished runs, as plain values. This package imports no plotting."""
