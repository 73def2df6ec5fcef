"""From a command's settings to a run folder that is ready to train."""
