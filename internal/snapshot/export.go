package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gitsnap/internal/store"
)

type exportUse struct {
	tree store.ID
	at   time.Time
	// stamps are those of Layout.dirs when all its files were last seen, or nil.
	stamps []Stamp
}

// Export returns a directory for Salt to render pillar from, which has a Layout of the commit with this tree and
// is named by its content. Every call checks it, because Salt takes a missing top file for an empty pillar.
func (o *Objects) Export(tree store.ID, layout *Layout) (string, error) {
	dir := o.dir.Pillar(layout.name)
	o.mu.Lock()
	known := o.exports[dir].stamps
	o.exports[dir] = exportUse{tree, time.Now(), known}
	o.mu.Unlock()
	// A file cannot go without a change to its directory, so those that are seldom read need no look of their own.
	stamps := stampsOf(dir, layout.dirs)
	if known != nil && slices.Equal(stamps, known) && o.holds(dir, layout.watched) {
		return dir, nil
	}
	_, err, _ := o.flights.Do(dir, func() (any, error) {
		// Another caller may have just built it, and be rendering from it.
		stamps := stampsOf(dir, layout.dirs)
		if !o.holds(dir, layout.files) {
			if err := o.build(dir, layout.files); err != nil {
				return nil, err
			}
			stamps = nil // the next call looks at it all
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.exports[dir] = exportUse{tree, time.Now(), stamps}
		return nil, nil
	})
	if err != nil {
		return "", fmt.Errorf("write pillar directory: %w", err)
	}
	return dir, nil
}

// stampsOf returns nil if one is missing.
func stampsOf(top string, dirs []string) (stamps []Stamp) {
	for _, dir := range dirs {
		info, err := os.Lstat(filepath.Join(top, dir))
		if err != nil {
			return nil
		}
		stamps = append(stamps, stampOf(info))
	}
	return stamps
}

func (o *Objects) holds(dir string, files []File) bool {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return false
	}
	return !slices.ContainsFunc(files, func(file File) bool {
		path := filepath.Join(dir, file.Path)
		if file.Mode == ModeLink {
			target, _ := os.Readlink(path)
			return target != file.text
		}
		return withFile(path, func(content *os.File) error {
			_, err := o.verifyOnce(file.Blob, content)
			return err
		}) != nil
	})
}

func (o *Objects) build(dir string, files []File) error {
	var blobs []store.ID
	for _, file := range files {
		if file.text == "" {
			blobs = append(blobs, file.Blob)
		}
	}
	if err := o.ExtractMissing(blobs); err != nil {
		return err
	}
	temp, err := o.dir.MakeTemp()
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	staged := filepath.Join(temp, "new")
	if err := os.Mkdir(staged, 0o700); err != nil {
		return err
	}
	for _, file := range files {
		if !filepath.IsLocal(file.Path) {
			return fmt.Errorf("path %q leads out of the directory", file.Path)
		}
		if err := o.place(file, filepath.Join(staged, file.Path)); err != nil {
			return err
		}
	}
	_ = os.Rename(dir, filepath.Join(temp, "damaged")) // usually there is none
	return store.Move(staged, dir)
}

// place hard-links a blob to path. It copies an executable, whose mode
// differs, and wherever the file system refuses the link.
func (o *Objects) place(file File, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	switch {
	case file.Mode == ModeLink:
		return os.Symlink(file.text, path)
	case file.text != "":
		return os.WriteFile(path, []byte(file.text), 0o400)
	}
	return o.withObject(KindBlob, file.Blob, func(content *os.File) error {
		stamp, err := o.verifyOnce(file.Blob, content)
		if err != nil {
			return err
		}
		permissions := os.FileMode(0o400)
		if file.Mode == ModeExecutable {
			permissions = 0o500
		} else if os.Link(content.Name(), path) == nil {
			return nil
		}
		copied, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
		if err != nil {
			return err
		}
		_, err = io.Copy(copied, io.NewSectionReader(content, 0, stamp.Size))
		return errors.Join(err, copied.Close())
	})
}

// ShowRefs lets git see a manifest's refs from within every checkout.
func (o *Objects) ShowRefs(manifest *store.Manifest) error {
	if _, err := os.Stat(o.dir.PackedRefs()); o.shown.Load() == manifest && err == nil {
		return nil
	}
	text := packedRefs(manifest)
	if old, err := os.ReadFile(o.dir.PackedRefs()); errors.Is(err, fs.ErrNotExist) || !bytes.Equal(old, text) {
		if err := o.dir.WriteBytes(o.dir.PackedRefs(), store.Disposable, text); err != nil {
			return err
		}
	}
	o.shown.Store(manifest)
	return nil
}
