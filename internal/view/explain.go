package view

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
)

// Explanation is one remote's part in one path of one environment.
type Explanation struct {
	Remote *config.Remote
	// Layer is set if the remote has a part in the environment, and Hit if it has the file.
	Layer *Layer
	Hit   *Hit
	// Reason says why there is no Hit.
	Reason string
	// Misplaced is set if the commit has the file, where root or mountpoint give it another path or none.
	Misplaced bool
	// Refuses is set if the remote makes requests fail.
	Refuses bool
}

// Explain returns one for each remote, in order of precedence.
func (f *Fileserver) Explain(env, path string) (all []Explanation) {
	for _, remote := range f.remotes {
		all = append(all, f.ExplainRemote(remote, env, path))
	}
	return all
}

// ExplainRemote takes one of the remotes that the Fileserver was made of.
func (f *Fileserver) ExplainRemote(remote FileRemote, env, path string) Explanation {
	e := Explanation{Remote: &remote.Remote}
	found, err := f.resolve(remote, env)
	if found != nil {
		e.Layer = new(remote.layer(env, found))
		if e.Hit, err = (Env{*e.Layer}).Find(path); err == nil && e.Hit == nil {
			e.Reason, e.Misplaced = e.Layer.whyNoFile(path)
		}
	} else if err == nil {
		e.Reason = f.whyNoLayer(remote, env)
	}
	if err != nil {
		e.Reason, e.Refuses = err.Error(), true
	}
	return e
}

func (f *Fileserver) whyNoLayer(remote FileRemote, env string) string {
	refs := remote.refsFor(env)
	switch pinned := f.Entry(remote).PinnedAs(env); {
	case pinned != "":
		return pinnedToNothing(pinned)
	case !remote.Filter.Allows(env):
		return fmt.Sprintf("its saltenv_whitelist or saltenv_blacklist filters out environment %q", env)
	case len(refs) == 0:
		return fmt.Sprintf("disable_saltenv_mapping is set, and no ref is configured for environment %q", env)
	case remote.Repo.Refs == nil:
		return "it is optional and has never been fetched"
	}
	found, _ := remote.Repo.lookup(&remote.Remote, remote.RefTypes, refs...)
	switch {
	case found == nil:
		return fmt.Sprintf("it had no %s %q at its last fetch%s. Push that, then run salt-run gitsnap.update",
			strings.Join(remote.namedRefTypes(), " or "), refs[0], remote.Repo.headHint())
	case found.Commit.IsZero() && found.Pending:
		return fmt.Sprintf("it is optional, and %q has not been checked yet", found.name)
	case found.Commit.IsZero():
		return fmt.Sprintf("it is optional, and %q has nothing to serve: %s", found.name, found.Fault)
	}
	servedAs := slices.DeleteFunc(slices.Clone(f.envs), func(name string) bool {
		refs := remote.refsFor(name)
		return len(refs) == 0 || refs[0] != found.name
	})
	return fmt.Sprintf("%q is mapped to the environments %q, which hides its own name", found.name, servedAs)
}

// whyNoFile looks for the file where root and mountpoint may have put it.
func (l Layer) whyNoFile(asked string) (reason string, isMisplaced bool) {
	served := cleanPath(strings.TrimSuffix(asked, "/"))
	if served == "" {
		return `a path must be relative, and hold no ".."`, false
	}
	exists := func(source string) bool {
		found, _ := snapshot.Follow(l.repo.Objects, snapshot.Top(l.target.Tree), source)
		return found.IsFile()
	}
	var hint string
	if name := moduleType(served); name != "" {
		hint = fmt.Sprintf(". With sync_modules: [%s] it is served at the top too", name)
	}
	relative, isUnderMountpoint := strings.CutPrefix(served, l.mountpoint+"/")
	inRoot, isUnderRoot := strings.CutPrefix(relative, l.root+"/")
	beside := path.Join(path.Dir(l.root), relative)

	switch found, _ := l.find(served); {
	case l.ignore.Hides(served):
		return "file_ignore_glob or file_ignore_regex hides that path", false
	case found.IsDir():
		return fmt.Sprintf("%s is a directory", l.source(served)), false
	case found.Mode == snapshot.Outside:
		return fmt.Sprintf("%s is, or passes, a symlink that leads out of the repository", l.source(served)), false
	case l.mountpoint != "" && exists(path.Join(l.root, served)):
		return fmt.Sprintf("the file is under its mountpoint, as salt://%s/%s%s", l.mountpoint, served, hint), true
	case isUnderRoot && exists(relative):
		return fmt.Sprintf("its root %q is no part of the path, so the file is salt://%s", l.root, path.Join(l.mountpoint, inRoot)), true
	case l.root != "" && exists(beside):
		return fmt.Sprintf("%s is outside its root %q%s", beside, l.root, hint), true
	case l.root != "" && exists(relative):
		return fmt.Sprintf("%s is outside its root %q", relative, l.root), true
	case l.mountpoint != "" && !isUnderMountpoint:
		return fmt.Sprintf("it serves only paths under its mountpoint salt://%s", l.mountpoint), false
	}
	if root, _ := l.rootDir(); !root.IsDir() {
		return fmt.Sprintf("its root %q is not a directory in this commit", l.root), false
	}
	return fmt.Sprintf("this commit has no file %s", l.source(served)), false
}
