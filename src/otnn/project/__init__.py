"""A project's paths, scaffold and data store."""
