"""`params.yaml` as frozen, typed objects."""
