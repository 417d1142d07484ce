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

// sealed is a JSON file that no fetch could bring back. It has a checksum and a spare copy.
type sealed struct {
	dir  Dir
	path string
	// ownsCache is as in Open.
	ownsCache func() bool
	// content is what both files should hold, or nil.
	content []byte
}

var (
	errDamagedRecord = errors.New("is damaged")
	errCacheLost     = errors.New("the cache was deleted")
)

const sumKey = `,"sum":"`

func (s *sealed) spare() string { return s.path + ".spare" }

func seal(object []byte) []byte {
	open := bytes.TrimSuffix(object, []byte("}"))
	return fmt.Appendf(bytes.Clone(open), "%s%x\"}\n", sumKey, sha256.Sum256(open))
}

// isSound accepts JSON without a checksum, which is what earlier releases wrote.
func isSound(content []byte) bool {
	if i := bytes.LastIndex(content, []byte(sumKey)); i >= 0 {
		return bytes.Equal(seal(append(content[:i:i], '}')), content)
	}
	return json.Valid(content)
}

// read returns nil if there is no such file. isWhole judges what it has decoded.
func read[T any](s *sealed, isWhole func(*T) bool) (*T, error) {
	var fault error
	for _, path := range []string{s.path, s.spare()} {
		content, err := os.ReadFile(path)
		value := new(T)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case isSound(content) && json.Unmarshal(content, value) == nil && isWhole(value):
			s.content = content
			return value, nil
		default:
			fault = fmt.Errorf("%s %w", s.path, errDamagedRecord)
		}
	}
	return nil, fault
}

// put asks whose cache it is once its temporary file exists. A deletion after that takes the file along.
func (s *sealed) put(path string, durability Durability, content []byte) error {
	return s.dir.WriteFile(path, durability, func(w io.Writer) error {
		if !s.ownsCache() {
			return errCacheLost
		}
		_, err := w.Write(content)
		return err
	})
}

func (s *sealed) write(value any) error {
	object, err := json.Marshal(value)
	if err != nil {
		return err
	}
	content := seal(object)
	if err := s.put(s.path, Durable, content); err != nil {
		return err
	}
	if s.content = content; s.put(s.spare(), Disposable, content) != nil {
		_ = os.Remove(s.spare()) // an outdated one is worse than none
	}
	return nil
}

func (s *sealed) remove() error {
	for _, path := range []string{s.spare(), s.path} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	s.content = nil
	return syncDirs(string(s.dir))
}

// mend rewrites what differs on disk, and says so unless it is only the spare, which a kill can leave behind.
func (s *sealed) mend() (mended []string, err error) {
	if s.content == nil {
		return nil, nil
	}
	for _, path := range []string{s.path, s.spare()} {
		found, err := os.ReadFile(path)
		if bytes.Equal(found, s.content) {
			continue
		}
		if err := checkFormat(string(s.dir), s.dir.manifest()); err != nil {
			return mended, err
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = s.put(path, path == s.path, s.content)
		}
		if err != nil {
			return mended, err
		}
		if path == s.path {
			mended = append(mended, filepath.Base(path)+" was damaged or missing")
		}
	}
	return mended, nil
}
