"""Hugging Face encoders run on packed sequences: the one path that training, search and prediction share."""
