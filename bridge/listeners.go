package bridge

// Listener is the condition of one of the daemon's HTTP ports.
type Listener struct {
	// State is StateOK, StateFailing or StateClosed.
	State   string `msgpack:"state"`
	Address string `msgpack:"address,omitempty"`
	Error   string `msgpack:"error,omitempty"`
}

// StateClosed is for a listener that the caller's config has, and no running master's.
const StateClosed = "closed"
