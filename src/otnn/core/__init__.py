"""Label schema, target types, metrics, bootstrap, neighbors and transport: pure functions on arrays."""
