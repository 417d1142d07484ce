package mirror

import (
	"context"
	"maps"
	"os"

	"gitsnap/internal/composer"
	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// maxTries bounds the packs that are asked for in search of the refs that are over a limit.
const maxTries = 32

var errNoRefs = fault.New(fault.Transient, "the refspecs take no branch or tag of the repository", "Check them against git ls-remote.")

// receiver brings what a remote has into a change. It publishes nothing.
type receiver struct {
	*repo.Change
	mirror *Mirror
	// offered holds the refs that the server may count on being here.
	offered map[string]store.Tip
	depth   int

	targets map[string]store.ID
	// tips holds those that are here, by their objects.
	tips    map[store.ID]store.Tip
	fetched composer.Fetched
}

func (m *Mirror) newReceiver(scope scope) *receiver {
	r := &receiver{mirror: m, depth: m.depth(), tips: map[store.ID]store.Tip{}}
	r.fetched = composer.Fetched{WithLFS: map[store.ID]bool{}, IsAfresh: scope == afresh}
	manifest := m.Manifest()
	if manifest != nil {
		r.tips = tipsByObject(manifest.Refs)
	}
	switch scope {
	case incremental:
		r.Change, r.offered = m.NewChange(), manifest.Refs
	case withoutHaves:
		r.Change = m.NewChange()
		r.Known = nil
	case afresh:
		r.Change = m.NewChangeAfresh()
		maps.DeleteFunc(r.tips, func(_ store.ID, tip store.Tip) bool { return !tip.Unfetched || manifest.Inherited != "" })
	}
	r.Shallow = r.depth > 0
	return r
}

// run lists the remote's refs, and receives the tips that are not here.
func (r *receiver) run(ctx context.Context) error {
	m := r.mirror
	var wanted []store.ID
	err := m.Workers.WithFetcher(ctx, m.source, func(process *worker.Process) (err error) {
		if r.targets, r.Head, err = m.list(ctx, process); err != nil {
			return err
		}
		wanted = wants(r.targets, r.tips)
		if len(wanted) == 0 {
			return nil
		}
		return r.receive(ctx, process, wanted, haves(r.offered, r.targets))
	})
	if fault.Is(err, fault.BadCommit) {
		err = r.isolate(ctx, wanted, fault.Of(err))
	}
	r.Refs = make(map[string]store.Tip, len(r.targets))
	for name, id := range r.targets {
		r.Refs[name] = r.tips[id]
	}
	return err
}

func (m *Mirror) list(ctx context.Context, process *worker.Process) (targets map[string]store.ID, head string, err error) {
	ctx, cancel := worker.WithTimeout(ctx, m.source.AnswerTimeout(), "the server did not list its refs")
	defer cancel()
	listing, err := worker.List.Call(ctx, process, git.Packs{}, m.source)
	if err != nil {
		return nil, "", err
	}
	targets = listing.Refs
	maps.DeleteFunc(targets, func(name string, _ store.ID) bool { return !isUsable(name) })
	switch {
	case listing.IsEmpty:
		return nil, "", m.acceptEmpty()
	case len(targets) == 0:
		return nil, "", errNoRefs
	}
	m.noteCommits()
	return targets, listing.Head, nil
}

// receive returns a BadCommit if the pack was broken off at a limit.
func (r *receiver) receive(ctx context.Context, process *worker.Process, wants, haves []store.ID) error {
	dir, err := r.Staging()
	if err != nil {
		return err
	}
	request := git.FetchRequest{Staging: dir, Known: r.Known}
	request.IDs, request.Haves, request.Depth = wants, haves, r.depth
	fetched, err := worker.Fetch.Call(ctx, process, r.Packs, request)
	if err != nil {
		_ = os.RemoveAll(dir) // the next try needs the space
		return err
	}
	r.Stage(fetched.Staged)
	maps.Copy(r.Found, fetched.Known)
	r.fetched.Tips = append(r.fetched.Tips, fetched.Tips...)
	for _, tip := range fetched.Tips {
		r.tips[tip.Object] = tip
	}
	for _, commit := range fetched.WithLFS {
		r.fetched.WithLFS[commit] = true
	}
	return nil
}

// isolate halves the wants of a refused pack until it has the tips that are to blame, so
// that one branch cannot hold up the rest. It returns nil if all the others have arrived.
func (r *receiver) isolate(ctx context.Context, wanted []store.ID, refusal *fault.Error) error {
	m, known := r.mirror, haves(r.offered, r.targets)
	refused := fault.New(fault.TooLarge, "the fetch is refused: "+refusal.Cause, refusal.FixOrRemoval())
	var pending [][]store.ID
	for try := 1; ; try++ {
		switch {
		case refusal == nil:
			for _, id := range wanted {
				if commit := r.tips[id].Commit; !commit.IsZero() && len(known) < maxHaves {
					known = append(known, commit)
				}
			}
		case refusal.Reason != fault.BadCommit:
			return refused
		case len(wanted) == 1:
			r.tips[wanted[0]] = store.Tip{Object: wanted[0], Commit: wanted[0], Unfetched: true}.Refused(refusal)
		default:
			pending = append(pending, wanted[:len(wanted)/2], wanted[len(wanted)/2:])
		}
		isOver := config.Size(store.PackBytes(r.Packs.Staged...)) > m.source.Limits.PackSize
		if !isOver && len(pending) == 0 {
			return nil
		}
		if isOver || try == maxTries {
			return refused
		}
		wanted, pending = pending[len(pending)-1], pending[:len(pending)-1]
		refusal = fault.Of(m.Workers.WithFetcher(ctx, m.source, func(process *worker.Process) error {
			if _, _, err := m.list(ctx, process); err != nil {
				return err
			}
			return r.receive(ctx, process, wanted, known)
		}))
	}
}
