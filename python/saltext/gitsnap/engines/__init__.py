"""The engine that Salt loads."""
