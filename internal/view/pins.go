package view

import (
	"cmp"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

// Pin is what a Repo serves to one environment, whatever its refs say.
type Pin struct {
	// Name is the ref that the commit was found under.
	Name string
	// Ref is nil if the environment is to get nothing from this repository.
	Ref func() (store.Ref, error)
}

// resolve fails even for an optional remote, since a pin names what must be there.
func (p Pin) resolve(remote *config.Remote) (*target, error) {
	if p.Ref == nil {
		return nil, nil
	}
	ref, err := p.Ref()
	found := &target{ref, p.Name}
	if err != nil {
		return nil, remoteError(remote, err)
	} else if ref.Commit.IsZero() {
		return nil, found.problem(remote)
	}
	return found, nil
}

// Entry is one entry of the config, of either half, as an environment sees it.
type Entry struct {
	follow func(env string) (*target, error)
	pinned func(env string) (pin Pin, isPinned bool)
	layer  func(env string, found *target) Layer
	remote *config.Remote
}

// Entry returns the remote at an index.
func (f *Fileserver) Entry(index int) Entry {
	remote := f.remotes[index]
	return Entry{func(env string) (*target, error) { return f.follow(remote, env) }, remote.pinned, remote.layer, &remote.Remote}
}

// Entry returns the remote as one of any half.
func (r PillarRemote) Entry() Entry {
	return Entry{
		remote: &r.Remote,
		follow: func(env string) (*target, error) {
			if request := (PillarRequest{SaltEnv: env}); request.pinnedAs(r.PillarRemote) == env {
				return r.Repo.resolve(&r.Remote, pillarRefTypes, request.ref(r.PillarRemote), r.Fallback)
			}
			return nil, nil
		},
		pinned: func(env string) (Pin, bool) {
			pin, isPinned := r.Repo.Pins[env]
			return pin, isPinned && PillarRequest{SaltEnv: env}.pinnedAs(r.PillarRemote) == env
		},
		layer: func(_ string, found *target) Layer { return r.layerAt(found) },
	}
}

// Served returns nil if the entry gives the environment nothing.
func (e Entry) Served(env string) (*Layer, error) {
	if pin, isPinned := e.pinned(env); isPinned {
		found, err := pin.resolve(e.remote)
		return e.layerOf(env, found), err
	}
	return e.Newest(env)
}

// Newest is what Served would be without a pin.
func (e Entry) Newest(env string) (*Layer, error) {
	found, err := e.follow(env)
	return e.layerOf(env, found), err
}

// At returns any commit as the environment would see it.
func (e Entry) At(env string, tip store.Tip) *Layer {
	return e.layerOf(env, &target{tip.Ref(), tip.Commit.Short()})
}

func (e Entry) layerOf(env string, found *target) *Layer {
	if found == nil {
		return nil
	}
	return new(e.layer(env, found))
}

func (r FileRemote) pinned(env string) (Pin, bool) {
	pin, isPinned := r.Repo.Pins[env]
	return pin, isPinned && r.Filter.Allows(env)
}

// pinnedAs returns the environment whose pin decides what an entry gives to the request.
func (q PillarRequest) pinnedAs(remote *config.PillarRemote) string {
	env := q.env(remote)
	if env == config.DynamicEnv || remote.Ref == config.DynamicEnv && remote.Env != "" {
		env = ""
	}
	return cmp.Or(env, q.asked())
}
