"""One training run, from its specification to its directory, and the executors of many."""
