"""The fileserver backend that Salt loads."""
