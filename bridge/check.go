package bridge

// Checked is the result of a check of the whole cache.
type Checked struct {
	Result string `msgpack:"result" json:"result"`
	// Stores is keyed by the name of each one's directory.
	Stores map[string]CheckedStore `msgpack:"stores" json:"stores"`
}

// The values of Checked.Result.
const (
	Clean    = "clean"
	Repaired = "repaired"
	Damaged  = "damaged"
)

// CheckedStore counts what was verified of one remote, and describes what was wrong.
type CheckedStore struct {
	URL      string   `msgpack:"url" json:"url"`
	Packs    int      `msgpack:"packs" json:"packs"`
	Objects  int      `msgpack:"objects" json:"objects"`
	Files    int      `msgpack:"files" json:"files"`
	Repaired []string `msgpack:"repaired,omitempty" json:"repaired,omitempty"`
	Damaged  []string `msgpack:"damaged,omitempty" json:"damaged,omitempty"`
}
