"""Answers Salt's requests for files and pillar with what the daemon serves."""
