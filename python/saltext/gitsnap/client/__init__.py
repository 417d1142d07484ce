"""Talks to the daemon. It imports nothing of Salt's."""
