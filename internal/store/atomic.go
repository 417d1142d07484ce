package store

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Durability says whether a write must survive a power cut.
type Durability bool

// A Disposable file must be one that its reader can verify or do without.
const (
	Durable    Durability = true
	Disposable Durability = false
)

// WriteFile makes a read-only file appear at path whole or not at all.
func (d Dir) WriteFile(path string, durability Durability, write func(io.Writer) error) error {
	temp, err := d.CreateTemp()
	if err != nil {
		return err
	}
	err = errors.Join(write(temp), temp.Chmod(0o400))
	if err == nil && durability == Durable {
		err = temp.Sync()
	}
	err = errors.Join(err, temp.Close())
	if err == nil {
		err = Move(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
		return err
	}
	if durability == Durable {
		return syncDirs(filepath.Dir(path))
	}
	return nil
}

// WriteBytes is WriteFile for content that is at hand.
func (d Dir) WriteBytes(path string, durability Durability, content []byte) error {
	return d.WriteFile(path, durability, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// WriteJSON is WriteFile for a value.
func (d Dir) WriteJSON(path string, durability Durability, value any) error {
	return d.WriteFile(path, durability, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// CreateTemp creates a file for unfinished work. The caller removes it.
func (d Dir) CreateTemp() (file *os.File, err error) {
	err = inDir(d.Temp(), func() error {
		file, err = os.CreateTemp(d.Temp(), "")
		return err
	})
	return file, err
}

// MakeTemp creates a directory for unfinished work. The caller removes it.
func (d Dir) MakeTemp() (path string, err error) {
	err = inDir(d.Temp(), func() error {
		path, err = os.MkdirTemp(d.Temp(), "")
		return err
	})
	return path, err
}

// Move renames from to to, and creates to's directory if it is missing.
func Move(from, to string) error {
	return inDir(filepath.Dir(to), func() error { return os.Rename(from, to) })
}

// Discard removes a directory of the store, so that its path never shows a part of it.
func (d Dir) Discard(path string) error {
	// A new directory to move it into could not be made on a full disk.
	aside := filepath.Join(d.Temp(), rand.Text())
	if err := Move(path, aside); err != nil {
		return err
	}
	return os.RemoveAll(aside)
}

// List returns the names in a directory, which is made with its first file.
func List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// inDir runs act, and again after creating dir if something was missing. A collection may remove dir once more.
func inDir(dir string, act func() error) error {
	err := act()
	for round := 0; round < 2 && errors.Is(err, fs.ErrNotExist); round++ {
		err = os.MkdirAll(dir, 0o700)
		if err == nil {
			err = act()
		}
	}
	return err
}

func syncDirs(paths ...string) error {
	for _, path := range paths {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
			return err
		}
	}
	return nil
}

// RootCause drops the name of a temporary file, which would make each warning a new one.
func RootCause(err error) error {
	if errno, found := errors.AsType[syscall.Errno](err); found {
		return errno
	}
	return err
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
