"""Building the packaged base model from public corpora: `python -m otnn.base_building`."""
