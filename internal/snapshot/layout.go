package snapshot

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

// File is a file at a slash-separated path.
type File struct {
	Path string
	Mode Mode
	Blob store.ID
	// text is the content of a link, and of a file that is in no commit.
	text string
}

func textFile(path string, mode Mode, text string) File {
	return File{path, mode, sha1.Sum(fmt.Appendf(nil, "%s %d\x00%s", KindBlob, len(text), text)), text}
}

// Link returns a symlink. Both paths are from the top of the directory, so it cannot lead out of that.
func Link(at, to string) File {
	target, _ := filepath.Rel("/"+path.Dir(at), "/"+to) // it fails only if one is relative
	return textFile(at, ModeLink, target)
}

// Layout is all that a pillar directory holds. It never changes.
type Layout struct {
	// Root is the pillar root in it.
	Root string

	name string
	// watched are the files that each render is sure to need.
	files, watched []File
	dirs           []string
}

// NewLayout takes the files, the pillar root, and the directories whose files are checked before each render.
func NewLayout(files []File, root string, watched ...string) *Layout {
	// As a walk of the directory lists them.
	files = slices.SortedFunc(slices.Values(files), func(a, b File) int {
		return strings.Compare(strings.ReplaceAll(a.Path, "/", "\x00"), strings.ReplaceAll(b.Path, "/", "\x00"))
	})
	l, dirs := &Layout{Root: root, name: exportName(files), files: files}, map[string]bool{".": true}
	for _, file := range files {
		if slices.ContainsFunc(watched, func(dir string) bool { return IsUnder(file.Path, dir) }) {
			l.watched = append(l.watched, file)
		}
		for dir := path.Dir(file.Path); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	l.dirs = slices.Collect(maps.Keys(dirs))
	return l
}

// IsUnder takes "" for the top.
func IsUnder(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return dir == "" || found && strings.HasPrefix(rest, "/")
}

// Entries counts the files, links and directories.
func (l *Layout) Entries() int { return len(l.files) + len(l.dirs) - 1 }

func exportName(files []File) string {
	sum := sha256.New()
	for _, file := range files {
		sum.Write(fmt.Appendf(nil, "%o %s\x00%s", file.Mode, file.Path, file.Blob[:]))
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// WorkTree is the directory of a Layout that has the commit.
const WorkTree = "_"

var configEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// GitDir returns enough of a .git for git to read the commit and its history from the store. Without a branch, HEAD is detached.
func GitDir(source config.Source, branch string, commit store.ID) []File {
	const git, toStore = WorkTree + "/.git/", "../../../../" // from pillar/<name>/_/.git
	id, head := commit.String()+"\n", git+"HEAD"
	files := []File{
		textFile(git+"config", ModeFile, fmt.Sprintf("[remote \"origin\"]\n\turl = \"%s\"\n", configEscaper.Replace(source.URL))),
		textFile(git+"packed-refs", ModeLink, toStore+store.Dir("").PackedRefs()),
		textFile(git+"objects/pack", ModeLink, "../"+toStore+store.Dir("").Pack("")),
		textFile(git+"refs/.keep", ModeFile, "\n"),
	}
	if source.Depth > 0 {
		files = append(files, textFile(git+"shallow", ModeFile, id))
	}
	if branch == "" {
		return append(files, textFile(head, ModeFile, id))
	}
	return append(files, textFile(head, ModeFile, "ref: "+config.BranchPrefix+branch+"\n"), textFile(git+config.BranchPrefix+branch, ModeFile, id))
}

// packedRefs names the refs as a clone does.
func packedRefs(manifest *store.Manifest) (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(manifest.Refs)) {
		if tip := manifest.Refs[name]; !tip.Commit.IsZero() && !tip.Unfetched {
			if branch, isBranch := strings.CutPrefix(name, config.BranchPrefix); isBranch {
				name = "refs/remotes/origin/" + branch
			}
			text = fmt.Appendf(text, "%s %s\n", tip.Object, name)
		}
	}
	return text
}
