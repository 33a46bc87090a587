"""One module per table. `python -m benchmarks` finds each module's `SECTION`."""
