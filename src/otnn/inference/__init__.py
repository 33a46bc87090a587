"""Stored models and prediction. Nothing here imports torch; a model kind that needs it imports it on load."""
