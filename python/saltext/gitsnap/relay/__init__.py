"""Links the daemon to Salt's event bus."""
