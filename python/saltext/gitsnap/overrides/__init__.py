"""Takes the place of Salt's own modules, on a master whose config names gitsnap."""
