"""The packaged base model: its record and its files. Reading them needs no torch."""
