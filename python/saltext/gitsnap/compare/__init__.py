"""Shows how stock Salt and gitsnap differ on one config."""
