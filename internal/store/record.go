package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Record is a value in a JSON file with a checksum. It is not safe for concurrent use.
type Record[T any] struct {
	dir  Dir
	path string
	// A Durable one has a spare copy, since no fetch could bring it back.
	durability Durability
	// ownsCache is as in Open.
	ownsCache func() bool
	// content is what both copies should hold, or nil.
	content []byte
}

// NewRecord returns a Durable one, for what an operator has set. It does not touch the disk.
func NewRecord[T any](dir Dir, name string) *Record[T] {
	return &Record[T]{dir: dir, path: dir.join(name), durability: Durable, ownsCache: func() bool { return true }}
}

// Read returns nil if there is no value. isWhole tests what it has decoded.
func (r *Record[T]) Read(isWhole func(*T) bool) (*T, error) {
	if isMissing(r.path) {
		_ = os.Remove(r.spare()) // somebody has deleted it by hand
		return nil, nil
	}
	if err := checkFormat(string(r.dir), r.path); err != nil {
		return nil, err
	}
	return r.readEither(isWhole)
}

var (
	errDamagedRecord = errors.New("is damaged")
	errCacheLost     = errors.New("the cache was deleted")
)

const sumKey = `,"sum":"`

func (r *Record[T]) spare() string { return r.path + ".spare" }

func seal(object []byte) []byte {
	open := bytes.TrimSuffix(object, []byte("}"))
	return fmt.Appendf(bytes.Clone(open), "%s%x\"}\n", sumKey, sha256.Sum256(open))
}

func isSound(content []byte) bool {
	i := bytes.LastIndex(content, []byte(sumKey))
	return i >= 0 && bytes.Equal(seal(append(content[:i:i], '}')), content)
}

// readEither returns nil if there is neither copy.
func (r *Record[T]) readEither(isWhole func(*T) bool) (*T, error) {
	var damage error
	for _, path := range []string{r.path, r.spare()} {
		content, err := os.ReadFile(path)
		value := new(T)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case isSound(content) && json.Unmarshal(content, value) == nil && isWhole(value):
			r.content = content
			return value, nil
		default:
			damage = fmt.Errorf("%s %w", r.path, errDamagedRecord)
		}
	}
	return nil, damage
}

// put asks whose cache it is once its temporary file exists. A deletion after that takes the file along.
func (r *Record[T]) put(path string, durability Durability, content []byte) error {
	return r.dir.WriteFile(path, durability, func(w io.Writer) error {
		if !r.ownsCache() {
			return errCacheLost
		}
		_, err := w.Write(content)
		return err
	})
}

// Write takes nil to remove the value.
func (r *Record[T]) Write(value *T) error {
	if value == nil {
		return r.remove()
	}
	object, err := json.Marshal(value)
	if err != nil {
		return err
	}
	content := seal(object)
	if err := r.put(r.path, r.durability, content); err != nil || r.durability == Disposable {
		return err
	}
	r.content = content
	if r.put(r.spare(), Disposable, content) != nil {
		_ = os.Remove(r.spare()) // an outdated one is worse than none
	}
	return nil
}

func (r *Record[T]) remove() error {
	for _, path := range []string{r.spare(), r.path} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	r.content = nil
	return syncDirs(string(r.dir))
}

// Mend rewrites what differs on disk, and says so unless it is only the spare, which a kill can leave behind.
func (r *Record[T]) Mend() (mended []string, err error) {
	if r.content == nil {
		return nil, nil
	}
	for _, path := range []string{r.path, r.spare()} {
		found, err := os.ReadFile(path)
		if bytes.Equal(found, r.content) {
			continue
		}
		if err := checkFormat(string(r.dir), r.dir.manifest()); err != nil {
			return mended, err
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = r.put(path, path == r.path, r.content)
		}
		if err != nil {
			return mended, err
		}
		if path == r.path {
			mended = append(mended, filepath.Base(path)+" was damaged or missing")
		}
	}
	return mended, nil
}
