"""One module for each DVC stage, with `run_stage(project, settings)`, and the planning that commands share."""
