"""Training methods. Each file has a `fit(task, **options)` that returns a scorer."""
