"""Rendering of measured values as tables, figures and pages. This package loads no model."""
