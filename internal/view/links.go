package view

import (
	"slices"
	"strings"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// maxLinks is how many symlinks one path may pass, as in stock gitfs.
const maxLinks = 100

// place is a file or directory, with the directories that really lead to it
// from the commit's top, which is what ".." in a link means.
type place struct {
	parents []store.ID
	mode    snapshot.Mode
	id      store.ID
}

// Two modes that no tree entry has mark a path that leads to nothing.
const (
	nowhere snapshot.Mode = iota
	outside
)

func top(tree store.ID) place { return place{mode: snapshot.ModeDir, id: tree} }

func (p place) isDir() bool { return p.mode == snapshot.ModeDir }

func (p place) isFile() bool { return p.mode == snapshot.ModeFile || p.mode == snapshot.ModeExecutable }

func (p place) child(entry snapshot.Entry) place {
	return place{parents: append(slices.Clip(p.parents), p.id), mode: entry.Mode, id: entry.ID}
}

// follow walks path from a directory and resolves each symlink on the way. It
// looks only at the commit, so no link can reach the master's own files.
func follow(objects Objects, from place, path string) (place, error) {
	at, links := from, 0
	for pending := strings.Split(path, "/"); len(pending) > 0; {
		name := pending[0]
		pending = pending[1:]
		switch last := len(at.parents) - 1; {
		case !at.isDir():
			return place{mode: nowhere}, nil
		case name == "" || name == ".":
			continue
		case name == ".." && last < 0:
			return place{mode: outside}, nil
		case name == "..":
			at = place{parents: at.parents[:last], mode: snapshot.ModeDir, id: at.parents[last]}
			continue
		}

		tree, err := objects.Tree(at.id)
		if err != nil {
			return place{}, err
		}
		entry, exists := tree.Lookup(name)
		if !exists {
			return place{mode: nowhere}, nil
		}
		if entry.Mode != snapshot.ModeLink {
			at = at.child(entry)
			continue
		}
		target, err := objects.LinkTarget(entry.ID)
		switch links++; {
		case err != nil:
			return place{}, err
		case strings.HasPrefix(target, "/"):
			return place{mode: outside}, nil
		case target == "" || links > maxLinks:
			return place{mode: nowhere}, nil
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return at, nil
}
