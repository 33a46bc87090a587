"""otnn's speed and memory against reference implementations: `python -m benchmarks --help`."""
