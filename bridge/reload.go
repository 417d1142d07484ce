package bridge

import "github.com/vmihailenco/msgpack/v5"

// OpReload takes a Reload, and gives a Report[Reloaded].
const OpReload = "reload"

// Reload has the running master serve other options.
type Reload struct {
	// Options is as in Configure, and freshly read from ConfFile.
	Options  msgpack.RawMessage `msgpack:"options"`
	ConfFile string             `msgpack:"conf_file"`
	Test     bool               `msgpack:"test"`
	Actor    `msgpack:",inline"`
}

// The values of Reloaded.Result, besides Changed and Unchanged.
const (
	Added   = "added"
	Removed = "removed"
)

// Reloaded is what a reload does to one remote, or would do.
type Reloaded struct {
	Result string `msgpack:"result"`
	// Options names those that differ. Their values may be secret.
	Options []string          `msgpack:"options,omitempty"`
	Changes map[string]Change `msgpack:"changes,omitempty"`
	// Error is why the reload is refused.
	Error string `msgpack:"error,omitempty"`
}
