package store

import "path/filepath"

// Dir is one store's directory. Its methods name what is in it.
type Dir string

// Object is the file of an extracted blob or tree.
func (d Dir) Object(id ID) string {
	name := id.String()
	return d.join("objects", name[:2], name[2:])
}

// Objects holds a directory for each first byte of an id.
func (d Dir) Objects() string { return d.join("objects") }

// Pack is a published pack's path, without the extension.
func (d Dir) Pack(name string) string { return d.join("packs", name) }

// Pillar is the directory of one exported tree.
func (d Dir) Pillar(name string) string { return d.join("pillar", name) }

// PackedRefs lists the refs for git, as it is run in a pillar directory.
func (d Dir) PackedRefs() string { return d.join("packed-refs") }

// Temp holds unfinished work. It is emptied whenever the store is opened.
func (d Dir) Temp() string { return d.join("tmp") }

func (d Dir) manifest() string { return d.join("manifest.json") }

const frozenName = "frozen.json"

func (d Dir) frozen() string { return d.join(frozenName) }

func (d Dir) damaged() string { return d.join("damaged") }

func (d Dir) unused() string { return d.join("unused.json") }

func (d Dir) lastFetch() string { return d.join("checked.json") }

func (d Dir) join(names ...string) string {
	return filepath.Join(append([]string{string(d)}, names...)...)
}

// The two files of a pack.
const (
	PackExt  = ".pack"
	IndexExt = ".idx"
)
