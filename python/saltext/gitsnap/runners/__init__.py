"""The runner that Salt loads."""
