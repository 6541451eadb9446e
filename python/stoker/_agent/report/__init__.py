"""What the agent tells `stoker run` about each loader."""
