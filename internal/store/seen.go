package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
)

// Seen is a directory outside the cache, with an empty file for each repository that has had commits.
// A new repository may be empty, but one that has become so must not take all its files from the minions.
type Seen string

func (s Seen) path(repository string) string {
	sum := sha256.Sum256([]byte(repository))
	return filepath.Join(string(s), hex.EncodeToString(sum[:12]))
}

// Note remembers that a repository has commits.
func (s Seen) Note(repository string) {
	if s != "" && isMissing(s.path(repository)) {
		_ = Dir(s).WriteBytes(s.path(repository), Durable, nil) // IsNew then vouches for none
	}
}

// IsNew reports whether a repository is known never to have had commits.
func (s Seen) IsNew(repository string) bool {
	if s == "" || !isMissing(s.path(repository)) {
		return false
	}
	probe, err := Dir(s).CreateTemp()
	return err == nil && errors.Join(probe.Close(), os.Remove(probe.Name())) == nil
}
