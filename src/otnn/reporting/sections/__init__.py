"""The sections of the report. Published scores and citations are arguments, which `otnn.papers` supplies."""
