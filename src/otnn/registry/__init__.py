"""The model registry: versions, the promotion gate and the promotion history."""
