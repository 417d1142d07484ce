"""The ext_pillar that Salt loads."""
