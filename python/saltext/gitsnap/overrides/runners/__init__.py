"""Salt's own runners, changed so that they reach gitsnap."""
