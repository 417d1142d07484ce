package gittest

import (
	"crypto/sha256"
	"fmt"
)

// Submodule is an entry of .gitmodules, and the commit that it is at.
type Submodule struct{ Path, URL, Commit string }

// At returns a Submodule.
func At(path, url, commit string) Submodule { return Submodule{path, url, commit} }

// Link commits a .gitmodules with just these submodules on top of a branch, and returns the commit.
func (r *Repo) Link(branch string, submodules ...Submodule) string {
	r.t.Helper()
	var gitmodules, links string
	for _, submodule := range submodules {
		gitmodules += fmt.Sprintf("[submodule %q]\n\tpath = %[1]s\n\turl = %s\n", submodule.Path, submodule.URL)
		links += fmt.Sprintf("M 160000 %s %s\n", submodule.Commit, submodule.Path)
	}
	ref := "refs/heads/" + branch
	script := fmt.Sprintf("commit %s\ncommitter test <test@example.com> 1 +0000\ndata 0\n", ref)
	if r.Git("for-each-ref", "--format=%(refname)", ref) == ref {
		script += "from " + ref + "^0\n"
	}
	r.Pipe(fmt.Sprintf("%s%sM 100644 inline .gitmodules\ndata %d\n%s\n", script, links, len(gitmodules), gitmodules), "fast-import", "--quiet")
	return r.Git("rev-parse", ref)
}

// TracksBin is a .gitattributes that gives *.bin to LFS.
const TracksBin = "*.bin filter=lfs diff=lfs merge=lfs -text\n"

// Pointer returns the LFS pointer file for content.
func Pointer(content string) string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", sha256.Sum256([]byte(content)), len(content))
}
