package bridge

// Checked is the result of a check of the whole cache.
type Checked struct {
	Result string `msgpack:"result"`
	// Stores is keyed by the name of each one's directory.
	Stores map[string]CheckedStore `msgpack:"stores"`
	// Retcode is 1 if damage is left.
	Retcode int `msgpack:"retcode"`
}

// The values of Checked.Result.
const (
	Clean    = "clean"
	Repaired = "repaired"
	Damaged  = "damaged"
)

// CheckedStore counts what was verified of one remote, and describes what was wrong.
type CheckedStore struct {
	URL      string   `msgpack:"url"`
	Packs    int      `msgpack:"packs"`
	Objects  int      `msgpack:"objects"`
	Files    int      `msgpack:"files"`
	Repaired []string `msgpack:"repaired,omitempty"`
	Damaged  []string `msgpack:"damaged,omitempty"`
}
