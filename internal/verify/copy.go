package verify

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

const copyChunk = 1 << 20

// writeOut fills dir with copies, which the command may change. Symlinks are resolved as they are for minions.
func (c candidate) writeOut(dir string) error {
	objects := c.Objects
	files, err := c.makeDirs(snapshot.Top(c.tip.Tree), dir, nil)
	if err != nil {
		return err
	}
	blobs := make([]store.ID, len(files))
	for i, file := range files {
		blobs[i] = file.Blob
	}
	err = objects.ExtractMissing(blobs)
	for i := 0; i < len(files) && err == nil; i++ {
		err = copyOut(objects, files[i])
	}
	return err
}

// makeDirs returns the files under a directory. It follows no link to one of the open directories.
func (c candidate) makeDirs(dir snapshot.Place, path string, open []store.ID) (files []snapshot.File, err error) {
	tree, err := c.Objects.Tree(dir.ID)
	if err != nil {
		return nil, err
	}
	open = append(open, dir.ID)
	for _, entry := range tree {
		at, err := snapshot.Follow(c.Objects, dir, entry.Name)
		target := filepath.Join(path, entry.Name)
		var below []snapshot.File
		switch {
		case at.IsFile():
			file := snapshot.File{Path: target, Mode: at.Mode}
			file.Blob, err = c.blobOf(at)
			if !file.Blob.IsZero() {
				below = []snapshot.File{file}
			}
		case at.IsDir():
			err = os.Mkdir(target, 0o700)
			if err == nil && (entry.Mode != snapshot.ModeLink || !slices.Contains(open, at.ID)) {
				below, err = c.makeDirs(at, target, open)
			}
		}
		if err != nil {
			return nil, err
		}
		files = append(files, below...)
	}
	return files, nil
}

func copyOut(objects *snapshot.Objects, file snapshot.File) error {
	copied, err := os.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, os.FileMode(file.Mode)&0o700)
	if err != nil {
		return err
	}
	for offset := int64(0); ; offset += copyChunk {
		chunk, err := objects.Read(file.Blob, offset, copyChunk)
		if err == nil {
			_, err = copied.Write(chunk)
		}
		if err != nil || len(chunk) < copyChunk {
			return errors.Join(err, copied.Close())
		}
	}
}
