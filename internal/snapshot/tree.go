package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gitsnap/internal/store"
)

// Mode is a tree entry's git mode.
type Mode uint32

// The modes that ParseTree returns.
const (
	ModeDir        Mode = 0o040000
	ModeFile       Mode = 0o100644
	ModeExecutable Mode = 0o100755
	ModeLink       Mode = 0o120000

	// ModeSubmodule comes only from ParseWholeTree.
	ModeSubmodule Mode = 0o160000

	modeTypeMask Mode = 0o170000
)

// TreeEntry is one name in a directory. Name is bytes and need not be UTF-8.
type TreeEntry struct {
	Name string
	Mode Mode
	ID   store.ID
}

// Tree is the index of one directory, sorted by name.
type Tree []TreeEntry

// Lookup finds an entry by name.
func (t Tree) Lookup(name string) (TreeEntry, bool) {
	i, found := slices.BinarySearchFunc(t, name, func(e TreeEntry, name string) int { return strings.Compare(e.Name, name) })
	if !found {
		return TreeEntry{}, false
	}
	return t[i], true
}

// size is roughly the bytes that it takes in a cache.
func (t Tree) size() int {
	size := 200
	for _, entry := range t {
		size += 56 + len(entry.Name)
	}
	return size
}

var errMalformedTree = errors.New("it has a malformed directory")

// ParseTree is ParseWholeTree, less the submodules.
func ParseTree(data []byte) (Tree, error) {
	tree, err := ParseWholeTree(data)
	return slices.DeleteFunc(tree, func(e TreeEntry) bool { return e.Mode == ModeSubmodule }), err
}

// ParseWholeTree reads a git tree object. It refuses
// every name that could lead out of the directory or stand for two things,
// which go-git lets through, and accepts odd legal ones, which go-git does not.
func ParseWholeTree(data []byte) (Tree, error) {
	var tree Tree
	for len(data) > 0 {
		header, rest, _ := bytes.Cut(data, []byte{0})
		octal, name, _ := strings.Cut(string(header), " ")
		mode, err := strconv.ParseUint(octal, 8, 32)
		if err != nil || len(rest) < len(store.ID{}) {
			return nil, errMalformedTree
		}
		entry := TreeEntry{Name: name, Mode: Mode(mode) & modeTypeMask, ID: store.ID(rest)}
		data = rest[len(entry.ID):]

		if name == "" || name == "." || name == ".." || strings.EqualFold(name, ".git") || strings.Contains(name, "/") {
			return nil, fmt.Errorf("it has an entry with the unsafe name %.80q", name)
		}
		switch entry.Mode {
		case ModeDir, ModeLink, ModeSubmodule:
		case ModeFile & modeTypeMask:
			entry.Mode = ModeFile
			if mode&0o100 != 0 {
				entry.Mode = ModeExecutable
			}
		default:
			return nil, errMalformedTree
		}
		tree = append(tree, entry)
	}
	slices.SortFunc(tree, func(a, b TreeEntry) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(tree); i++ {
		if tree[i].Name == tree[i-1].Name {
			return nil, fmt.Errorf("it has two entries named %.80q in one directory", tree[i].Name)
		}
	}
	return tree, nil
}

// Encode returns the tree as git would write it.
func (t Tree) Encode() (data []byte) {
	sortName := func(e TreeEntry) string {
		if e.Mode == ModeDir {
			return e.Name + "/"
		}
		return e.Name
	}
	for _, entry := range slices.SortedFunc(slices.Values(t), func(a, b TreeEntry) int { return strings.Compare(sortName(a), sortName(b)) }) {
		data = fmt.Appendf(data, "%o %s\x00%s", entry.Mode, entry.Name, entry.ID[:])
	}
	return data
}
