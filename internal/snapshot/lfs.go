package snapshot

import (
	"bytes"

	"gitsnap/internal/store"
)

const (
	// AttributesFile says which files of its directory, and of those below, are in Git LFS.
	AttributesFile = ".gitattributes"
	// MaxSettingsSize bounds that, .gitmodules and .lfsconfig.
	MaxSettingsSize = 1 << 20
	// pointerStart is more than an LFS pointer takes.
	pointerStart = 1024
)

// MentionsLFS is false for an AttributesFile that can give no file to LFS.
func MentionsLFS(attributes []byte) bool {
	return len(attributes) > MaxSettingsSize || bytes.Contains(attributes, []byte("lfs"))
}

// MayBeLFS is true for every LFS pointer that attributes track, and for few other files. It reads no
// file but the attributes unless those mention LFS.
func (o *Objects) MayBeLFS(file Place) (bool, error) {
	for dir := file.parent; dir != nil; dir = dir.parent {
		tree, err := o.Tree(dir.ID)
		if err != nil {
			return false, err
		}
		entry, _ := tree.Lookup(AttributesFile)
		if !dir.Child(entry).IsFile() {
			continue
		}
		mentions, err := o.test(entry.ID, MaxSettingsSize+1, MentionsLFS)
		if err != nil {
			return false, err
		}
		if mentions {
			return o.test(file.ID, pointerStart, func(start []byte) bool {
				return len(start) < pointerStart && bytes.HasPrefix(bytes.TrimSpace(start), []byte("version http"))
			})
		}
	}
	return false, nil
}

// test remembers what passes makes of a blob's first bytes. Each test has a limit of its own.
func (o *Objects) test(blob store.ID, limit int64, passes func([]byte) bool) (bool, error) {
	key := testKey{objectKey{o.dir, blob}, limit}
	if result, cached := o.cache.tests.Get(key); cached {
		return result, nil
	}
	start, err := o.Read(blob, 0, limit)
	if err != nil {
		return false, err
	}
	result := passes(start)
	o.cache.tests.Add(key, result)
	return result, nil
}
