package snapshot

import (
	"strings"

	"gitsnap/internal/store"
)

// maxLinks is how many symlinks one path may pass, as in stock gitfs.
const maxLinks = 100

// Reader reads the content of commits.
type Reader interface {
	Tree(store.ID) (Tree, error)
	// LinkTarget returns "" for a text longer than MaxLinkTarget.
	LinkTarget(store.ID) (string, error)
}

// Place is a file or directory in a commit.
type Place struct {
	Mode Mode
	ID   store.ID
	// parent is the directory that really holds it, which is what ".." in a link means.
	parent *Place
	name   string
}

// Two modes that no tree entry has mark a path that leads to nothing.
const (
	Nowhere Mode = iota
	Outside
)

// Top is the top directory of a commit.
func Top(tree store.ID) Place { return Place{Mode: ModeDir, ID: tree} }

// IsDir reports whether p is a directory.
func (p Place) IsDir() bool { return p.Mode == ModeDir }

// IsFile reports whether p is a regular file.
func (p Place) IsFile() bool { return p.Mode == ModeFile || p.Mode == ModeExecutable }

// Child returns one of the directory's entries.
func (p Place) Child(entry TreeEntry) Place { return Place{entry.Mode, entry.ID, &p, entry.Name} }

// Path says where p really is in its commit, whichever links led to it.
func (p Place) Path() string {
	if p.parent == nil {
		return ""
	}
	return strings.TrimPrefix(p.parent.Path()+"/"+p.name, "/")
}

// Follow walks path from a directory and resolves each symlink on the way. It
// looks only at the commit, so no link can reach the master's own files.
func Follow(objects Reader, from Place, path string) (Place, error) {
	at, links := from, 0
	// Each link's text goes on top of what is left of the path that led to it.
	for pending := []string{path}; len(pending) > 0; {
		name, rest, hasMore := strings.Cut(pending[len(pending)-1], "/")
		pending = pending[:len(pending)-1]
		if hasMore {
			pending = append(pending, rest)
		}
		switch {
		case !at.IsDir():
			return Place{Mode: Nowhere}, nil
		case name == "" || name == ".":
			continue
		case name == ".." && at.parent == nil:
			return Place{Mode: Outside}, nil
		case name == "..":
			at = *at.parent
			continue
		}

		tree, err := objects.Tree(at.ID)
		if err != nil {
			return Place{}, err
		}
		entry, exists := tree.Lookup(name)
		if !exists {
			return Place{Mode: Nowhere}, nil
		}
		if entry.Mode != ModeLink {
			at = at.Child(entry)
			continue
		}
		target, err := objects.LinkTarget(entry.ID)
		links++
		switch {
		case err != nil:
			return Place{}, err
		case strings.HasPrefix(target, "/"):
			return Place{Mode: Outside}, nil
		case target == "" || links > maxLinks:
			return Place{Mode: Nowhere}, nil
		}
		pending = append(pending, target)
	}
	return at, nil
}
