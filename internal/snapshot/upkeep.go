package snapshot

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"gitsnap/internal/store"
)

// Extracted returns the objects that have a file.
func (o *Objects) Extracted() ([]store.ID, error) {
	var ids []store.ID
	groups, err := store.List(o.dir.Objects())
	for _, group := range groups {
		names, listErr := store.List(filepath.Join(o.dir.Objects(), group))
		err = errors.Join(err, listErr)
		for _, name := range names {
			if id, err := store.ParseID(group + name); err == nil {
				ids = append(ids, id)
			}
		}
	}
	return ids, err
}

// Remove deletes the files of objects. A reader that has one open keeps it, and a later one has it extracted again.
func (o *Objects) Remove(ids []store.ID) {
	removed, groups := map[store.ID]bool{}, map[string]bool{}
	for _, id := range ids {
		path := o.dir.Object(id)
		removed[id], groups[filepath.Dir(path)] = true, true
		_ = os.RemoveAll(path) // the next collection tries again
	}
	for group := range groups {
		_ = os.Remove(group) // only an empty one goes
	}
	o.cache.forget(o.dir, func(id store.ID) bool { return removed[id] })
}

// RemoveExports deletes the pillar directories that are not of a live commit, by its
// tree. It spares those that are being rendered, or were handed out within grace.
func (o *Objects) RemoveExports(live map[store.ID]bool, grace time.Duration) error {
	names, err := store.List(o.dir.Pillar(""))
	for _, name := range names {
		err = errors.Join(err, o.removeExport(o.dir.Pillar(name), live, grace))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for dir, use := range o.exports {
		if !live[use.tree] && time.Since(use.at) > grace {
			delete(o.exports, dir)
		}
	}
	return err
}

func (o *Objects) removeExport(dir string, live map[store.ID]bool, grace time.Duration) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	// An earlier daemon may have handed it out just before this one began.
	if use := o.exports[dir]; live[use.tree] || time.Since(use.at) <= grace || time.Since(o.opened) <= grace {
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil // a shim is rendering from it
	}
	return o.dir.Discard(dir)
}

// Check reads every extracted file and pillar directory, whatever is remembered of it. It removes
// and describes those that do not match their names, so that they are written again when they are needed.
func (o *Objects) Check() (files int, removed []string, err error) {
	ids, err := o.Extracted()
	var damaged []store.ID
	for _, id := range ids {
		switch readErr := o.checkObject(id); {
		case isDamage(readErr):
			damaged = append(damaged, id)
			removed = append(removed, fmt.Sprintf("the extracted file of object %s did not match its id", id.Short()))
		case !errors.Is(readErr, fs.ErrNotExist):
			err = errors.Join(err, readErr)
		}
	}
	o.Remove(damaged)

	names, listErr := store.List(o.dir.Pillar(""))
	files, err = len(ids), errors.Join(err, listErr)
	for _, name := range names {
		content, readErr := readExport(o.dir.Pillar(name))
		files += len(content)
		if isDamage(readErr) || readErr == nil && exportName(content) != name {
			removed = append(removed, fmt.Sprintf("the pillar directory %s did not match its name", name))
			// A render that is reading it notices, and fails.
			readErr = o.dir.Discard(o.dir.Pillar(name))
		}
		if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	return files, removed, err
}

func (o *Objects) checkObject(id store.ID) error {
	return withFile(o.dir.Object(id), func(file *os.File) error {
		_, err := o.verify(KindBlob, id, file, io.Discard)
		if errors.Is(err, errDamaged) {
			_, err = o.verify(KindTree, id, file, io.Discard)
		}
		return err
	})
}

// readExport returns what a pillar directory holds, in the order in which a commit lists it.
func readExport(dir string) (files []File, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if target, err := os.Readlink(path); err == nil {
			files = append(files, textFile(strings.TrimPrefix(path, dir+"/"), ModeLink, target))
			return nil
		}
		return withFile(path, func(content *os.File) error {
			id, info, err := identify(KindBlob, content, io.Discard)
			// Salt's py renderer adds bytecode, which unlike a file of the commit is writable.
			if err != nil || filepath.Base(filepath.Dir(path)) == "__pycache__" && info.Mode()&0o200 != 0 {
				return err
			}
			file := File{Path: strings.TrimPrefix(path, dir+"/"), Mode: ModeFile, Blob: id}
			if info.Mode()&0o100 != 0 {
				file.Mode = ModeExecutable
			}
			files = append(files, file)
			return nil
		})
	})
	return files, err
}
