package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gitsnap/internal/store"
)

// File is a regular file at a slash-separated path.
type File struct {
	Path string
	Mode Mode
	Blob store.ID
}

type exportUse struct {
	tree store.ID
	at   time.Time
}

func exportName(files []File) string {
	sum := sha256.New()
	for _, file := range files {
		sum.Write(fmt.Appendf(nil, "%o %s\x00%s", file.Mode, file.Path, file.Blob[:]))
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// Export returns a directory that holds some files of the commit with this tree, for Salt
// to render pillar from. It is named by its content and holds no symlink. Every call
// checks it, because Salt takes a missing top file for an empty pillar.
func (o *Objects) Export(tree store.ID, files []File) (string, error) {
	dir := o.dir.Pillar(exportName(files))
	o.mu.Lock()
	o.exports[dir] = exportUse{tree, time.Now()}
	o.mu.Unlock()
	if o.holds(dir, files) {
		return dir, nil
	}
	_, err, _ := o.flights.Do(dir, func() (any, error) {
		// Another caller may have just built it, and be rendering from it.
		if o.holds(dir, files) {
			return nil, nil
		}
		return nil, o.build(dir, files)
	})
	if err != nil {
		return "", fmt.Errorf("write pillar directory: %w", err)
	}
	return dir, nil
}

func (o *Objects) holds(dir string, files []File) bool {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return false
	}
	return !slices.ContainsFunc(files, func(file File) bool {
		return withFile(filepath.Join(dir, file.Path), func(content *os.File) error {
			_, err := o.verifyOnce(file.Blob, content)
			return err
		}) != nil
	})
}

func (o *Objects) build(dir string, files []File) error {
	blobs := make([]store.ID, len(files))
	for i, file := range files {
		blobs[i] = file.Blob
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
