package store

import (
	"errors"
	"io/fs"
	"os"
)

// Record is a durable value that an operator has set, with a checksum and a spare copy. It is not safe for concurrent use.
type Record[T any] struct{ file sealed }

// NewRecord does not touch the disk.
func NewRecord[T any](dir Dir, name string) *Record[T] {
	return &Record[T]{sealed{dir: dir, path: dir.join(name), ownsCache: func() bool { return true }}}
}

// Read returns nil if there is no value. isWhole judges what it has decoded.
func (r *Record[T]) Read(isWhole func(*T) bool) (*T, error) {
	if _, err := os.Stat(r.file.path); errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(r.file.spare()) // somebody has deleted it by hand
		return nil, nil
	}
	if err := checkFormat(string(r.file.dir), r.file.path); err != nil {
		return nil, err
	}
	return read(&r.file, isWhole)
}

// Write takes nil to remove the value.
func (r *Record[T]) Write(value *T) error {
	if value == nil {
		return r.file.remove()
	}
	return r.file.write(value)
}

// Mend rewrites the files from memory where they differ, and says what it mended.
func (r *Record[T]) Mend() ([]string, error) { return r.file.mend() }
