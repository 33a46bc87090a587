"""The training loop that all methods share, and the data, features and objectives that they feed it."""
