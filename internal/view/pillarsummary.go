package view

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"gitsnap/internal/config"
)

// Summary tells what the entry serves, by branch or tag.
func (r PillarRemote) Summary() Summary {
	summary := newSummary()
	switch {
	case r.Repo.Refs == nil:
	case r.followsEnv():
		for _, name := range r.Repo.names(pillarRefTypes) {
			found, err := r.Repo.lookup(&r.Remote, pillarRefTypes, name)
			summary.add(&r.Remote, name, found, err)
		}
		summary.Advice = r.advice()
	default:
		if layer, err := r.layer(PillarRequest{}); layer != nil {
			summary.add(&r.Remote, layer.target.name, layer.target, nil)
		} else {
			summary.add(&r.Remote, "", nil, err)
		}
	}
	if r.Repo.Refs != nil {
		r.addPins(&summary)
	}
	summary.PillarEnvs = r.envsOf(slices.Collect(maps.Keys(summary.Commits)))
	return summary
}

// Envs returns the environments that the entry has a ref for. Unlike a Summary, it reads no commit.
func (r PillarRemote) Envs() []string {
	if r.followsEnv() {
		return r.envsOf(r.Repo.names(pillarRefTypes))
	}
	return r.envsOf([]string{r.Ref})
}

func (r PillarRemote) envsOf(refs []string) (envs []string) {
	for _, ref := range refs {
		request := r.requestFor(ref)
		env := request.env(r.PillarRemote)
		if env == config.DynamicEnv {
			env = request.asked()
		}
		envs = append(envs, env)
	}
	slices.Sort(envs)
	return slices.Compact(envs)
}

// requestFor returns a request that leads to one of the Summary's refs.
func (r PillarRemote) requestFor(ref string) PillarRequest {
	if r.followsEnv() && ref != r.Base {
		return PillarRequest{PillarEnv: ref}
	}
	return PillarRequest{}
}

// addPins shows what is served under each environment's own ref, and what is wrong on either side of a pin.
func (r PillarRemote) addPins(summary *Summary) {
	entry := r.Entry()
	for _, env := range r.Repo.decidedEnvs() {
		if !entry.Applies(env) {
			continue
		}
		found, err := entry.follow(env)
		summary.addFault(&r.Remote, found, err)
		found, err = entry.resolve(env)
		summary.addFault(&r.Remote, found, err)
		if ref := (pillarRules{r}).refOf(env); r.followsEnv() {
			delete(summary.Commits, ref)
			delete(summary.Refs, ref)
			if found != nil && found.name == ref {
				summary.add(&r.Remote, ref, found, nil)
			}
		}
	}
}

func (r PillarRemote) advice() string {
	if found, _ := r.Repo.lookup(&r.Remote, pillarRefTypes, r.Base, r.Fallback); found != nil || r.Optional {
		return ""
	}
	if len(r.Repo.Refs) == 0 {
		return emptyAdvice(&r.Remote)
	}
	return fmt.Sprintf("remote %s: it has no branch or tag %q%s, so it adds nothing to the base pillar. "+
		"Set git_pillar_base, or base on this entry", r.Source.URL, r.Base, r.Repo.headHint())
}

// Layers returns what the entry can give to any request.
func (r PillarRemote) Layers() []Layer {
	var layers []Layer
	for _, ref := range slices.Sorted(maps.Keys(r.Summary().Commits)) {
		if layer, _ := r.layer(r.requestFor(ref)); layer != nil {
			layers = append(layers, *layer)
		}
	}
	return layers
}

// Exposes returns the path at which a fileserver layer serves a pillar layer's
// directory. Both must be of one repository.
func (l Layer) Exposes(pillar Layer) (served string, isExposed bool) {
	inside, isInside := pillar.root, l.root == ""
	if l.root != "" {
		inside, isInside = strings.CutPrefix(pillar.root+"/", l.root+"/")
	}
	// The top of another branch is that branch's own content, but a directory of this name is pillar there too.
	if !isInside || l.root == pillar.root && l.target.Tree != pillar.target.Tree {
		return "", false
	}
	moved, _ := l.moved(pillar.root, "")
	return path.Join(l.mountpoint, inside), len(moved) > 0
}
