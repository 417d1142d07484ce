package store

import (
	"errors"
	"fmt"
	"time"
)

// Frozen is a lock as format 1 has it: the manifest of that time, in the store's own directory.
type Frozen struct {
	Since    time.Time `json:"since"`
	Manifest *Manifest `json:"manifest"`
}

// Frozen returns nil if the store has no such lock. It fails if both copies are damaged, since going on would deploy what somebody held back.
func (d Dir) Frozen() (*Frozen, error) {
	frozen, err := d.frozenRecord().Read(func(frozen *Frozen) bool { return frozen.Manifest != nil })
	if errors.Is(err, errDamagedRecord) {
		return nil, fmt.Errorf("cannot read the commits that fileserver.lock holds. Delete %s to serve the newest", d.frozen())
	}
	return frozen, err
}

// RemoveFrozen is for a lock that has become a pin.
func (d Dir) RemoveFrozen() error { return d.frozenRecord().Write(nil) }

func (d Dir) frozenRecord() *Record[Frozen] {
	return NewRecord[Frozen](d, frozenName)
}
