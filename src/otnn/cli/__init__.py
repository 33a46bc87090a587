"""The `otnn` command. Handlers import their dependencies lazily, so that help and settings errors are fast."""
