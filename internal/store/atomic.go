package store

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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
	var temp *os.File
	err := inDir(d.Temp(), func() (err error) {
		temp, err = os.CreateTemp(d.Temp(), "")
		return err
	})
	if err != nil {
		return err
	}
	err = errors.Join(write(temp), temp.Chmod(0o400))
	if err == nil && durability == Durable {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err == nil {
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

// inDir runs act, and again after creating dir if something was missing.
func inDir(dir string, act func() error) error {
	if err := act(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return act()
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
