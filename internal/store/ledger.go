package store

import (
	"encoding/json"
	"os"
)

// Ledger is what a store remembers of its submodules and LFS files. Losing it costs only downloads.
type Ledger struct {
	// Files gives the blob that holds the content of each LFS pointer. The packs may have dropped it.
	Files map[string]ID `json:"files,omitempty"`
	// Submodules gives the commits that were last fetched from each URL, the newest first.
	Submodules map[string][]ID `json:"submodules,omitempty"`
	// Named holds the tips of the commit ids that a config names, whose parts are to be kept.
	Named map[string]Tip `json:"named,omitempty"`
	// Pointers gives the content of each pointer's blob, for commits that keep their pointers. What keeps one keeps the other.
	Pointers map[ID]ID `json:"pointers,omitempty"`
	// Searched has those commits that are held. It is true for as long as FirstPack is the store's.
	Searched  map[ID]Searched `json:"searched,omitempty"`
	FirstPack string          `json:"first_pack,omitempty"`
}

// Searched is how a commit stands with its LFS files.
type Searched struct {
	// Lacking says that one of them may yet arrive.
	Lacking bool `json:"lacking,omitempty"`
	// Problem is the cause and the fix for the first that cannot be had.
	Problem string `json:"problem,omitempty"`
}

// ReadLedger returns an empty one in the place of one that is missing or does not match its checksum.
func (d Dir) ReadLedger() Ledger {
	ledger := Ledger{Files: map[string]ID{}, Submodules: map[string][]ID{}, Named: map[string]Tip{}, Pointers: map[ID]ID{}}
	if content, err := os.ReadFile(d.ledger()); err == nil && hasChecksum(content) && isSound(content) {
		_ = json.Unmarshal(content, &ledger) // what it has read so far is true
	}
	return ledger
}

func hasChecksum(content []byte) bool {
	const tail = len(sumKey) + 64 + len("\"}\n")
	return len(content) > tail && string(content[len(content)-tail:][:len(sumKey)]) == sumKey
}

// WriteLedger replaces the store's Ledger.
func (d Dir) WriteLedger(ledger Ledger) error {
	object, err := json.Marshal(struct {
		Format int `json:"format"`
		Ledger
	}{Format, ledger})
	if err != nil {
		return err
	}
	return d.WriteBytes(d.ledger(), Disposable, seal(object))
}

func (d Dir) ledger() string { return d.join("parts.json") }

// Named returns the refs and commit ids that any config names, also before the first fetch.
func (s *Store) Named() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	policies := s.pending
	if current := s.Current(); current != nil {
		policies = current.Retained
	}
	for _, retained := range policies {
		names = append(names, retained.Named...)
	}
	return names
}
