"""Works out what the runners send to the daemon and show to people."""
