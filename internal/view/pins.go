package view

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

// PinnedRef is what a Repo serves to one environment, whatever its refs say.
type PinnedRef struct {
	// Name is the ref that the commit was found under.
	Name string
	// Ref is nil if the environment is to get nothing from this repository.
	Ref func() (store.Ref, error)
	// Lends says that environments which borrow this one's ref get the same, unless they are pinned themselves.
	Lends bool
}

// Bad holds the commits that an environment must not get.
type Bad struct {
	Commits []store.ID
	// Instead takes their place. Without its Ref, the environment is refused.
	Instead PinnedRef
}

// resolve fails even for an optional remote, since a pin names what must be there.
func (p PinnedRef) resolve(remote *config.Remote) (*target, error) {
	if p.Ref == nil {
		return nil, nil
	}
	ref, err := p.Ref()
	found := &target{ref, p.Name}
	if err != nil {
		return nil, remoteError(remote, err)
	} else if ref.Commit.IsZero() {
		return nil, found.fault(remote)
	}
	return found, nil
}

// pinned returns the environment's own pin.
func (e Entry) pinned(env string) (PinnedRef, bool) {
	pin, isPinned := e.repo.Pins[env]
	return pin, isPinned && e.Applies(env)
}

// IsTried reports whether a trial decides what the entry gives an environment.
func (e Entry) IsTried(env string) bool {
	_, isTried := e.repo.Tried[env]
	return isTried && e.Applies(env)
}

// resolve decides what the entry gives an environment: the minion's trial, else its pin, else a
// rolled-back lender's, else the newest commit of its ref unless that is bad. It returns nil for nothing.
func (e Entry) resolve(env string) (*target, error) {
	if e.IsTried(env) {
		return e.repo.Tried[env].resolve(e.remote)
	}
	if pin, isPinned := e.pinned(env); isPinned {
		return pin.resolve(e.remote)
	}
	found, err := e.follow(env)
	lenders := e.lenders(env, found, err)
	if lender := e.rolledBack(lenders); lender != "" {
		found, err = e.repo.Pins[lender].resolve(e.remote)
	}
	if found == nil {
		return nil, err
	}
	return e.avoidBad(found, append(lenders, env))
}

// lenders lists the environments with pins or bad commits whose own ref env borrows, base first.
func (e Entry) lenders(env string, found *target, err error) (lenders []string) {
	if refused, isOfRef := errors.AsType[*refError](err); isOfRef {
		found = refused.target
	}
	if found == nil || len(e.repo.Pins)+len(e.repo.Bad) == 0 || e.owns(env, found.name) {
		return nil
	}
	for _, other := range slices.Concat([]string{config.BaseEnv}, e.repo.decidedEnvs()) {
		if !slices.Contains(lenders, other) && e.Applies(other) && e.owns(other, found.name) {
			lenders = append(lenders, other)
		}
	}
	return lenders
}

// decidedEnvs lists the environments that have a pin or bad commits, sorted.
func (r *Repo) decidedEnvs() []string {
	envs := slices.AppendSeq(slices.Collect(maps.Keys(r.Pins)), maps.Keys(r.Bad))
	slices.Sort(envs)
	return slices.Compact(envs)
}

func (e Entry) rolledBack(lenders []string) string {
	for _, lender := range lenders {
		if e.repo.Pins[lender].Lends {
			return lender
		}
	}
	return ""
}

// badFor returns the first of some environments for which a commit is bad, or "".
func (e Entry) badFor(envs []string, commit store.ID) string {
	for _, env := range envs {
		if slices.Contains(e.repo.Bad[env].Commits, commit) {
			return env
		}
	}
	return ""
}

// avoidBad fails even for an optional remote, whose files would otherwise vanish.
func (e Entry) avoidBad(found *target, envs []string) (*target, error) {
	env := e.badFor(envs, found.Commit)
	if env == "" {
		return found, nil
	}
	fault := fmt.Sprintf("commit %s is bad, since environment %q was rolled back from it. "+
		"Push a fix, or if it was innocent, run salt-run gitsnap.unpin %s force=True", found.Commit.Short(), env, env)
	instead, _ := e.repo.Bad[env].Instead.resolve(e.remote) // the fault says more
	if instead == nil || e.badFor(envs, instead.Commit) != "" {
		return nil, (&target{store.Ref{Fault: fault}, found.name}).fault(e.remote)
	}
	instead.name, instead.Fault, instead.Pending = found.name, fault, false
	return instead, nil
}

// PinnedAs returns the environment whose pin decides what the entry gives to env, or "".
func (e Entry) PinnedAs(env string) string {
	if e.IsTried(env) {
		return ""
	}
	if _, isPinned := e.pinned(env); isPinned {
		return env
	}
	found, err := e.follow(env)
	return e.rolledBack(e.lenders(env, found, err))
}

// IsBad reports whether a commit is bad for an environment, or for one whose ref it borrows.
func (e Entry) IsBad(env string, commit store.ID) bool {
	if len(e.repo.Bad) == 0 {
		return false
	}
	found, err := e.follow(env)
	return e.badFor(append(e.lenders(env, found, err), env), commit) != ""
}

func pinnedToNothing(env string) string {
	return fmt.Sprintf("environment %q is pinned to a time when this remote gave it nothing", env)
}
