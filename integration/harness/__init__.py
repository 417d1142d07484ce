"""Real git servers and real Salt daemons on loopback, for the tests and the demo."""
