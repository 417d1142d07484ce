package mirror

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// maxHaves is enough to keep packs small, and few enough for one round with any server.
const maxHaves = 256

// scope says how much of the store a fetch builds on.
type scope int

const (
	incremental scope = iota
	// withoutHaves keeps the packs but lets the server assume nothing about them.
	withoutHaves
	afresh
)

var errNoRefs = &worker.Failure{
	Reason: worker.Transient,
	Cause:  "the repository has no branches or tags to fetch",
	Fix:    "Push a commit, or check the URL and refspecs.",
}

func (m *Mirror) fetch(ctx context.Context) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	release, err := m.registry.takeFetchSlot(ctx)
	if err != nil {
		return err
	}
	defer release()

	ctx, cancel := withTimeout(ctx, m.source.Timeout, "the fetch did not finish")
	defer cancel()
	if m.Manifest() == nil || m.damaged.Load() || !m.store.Intact() || m.lacksHistory() {
		return m.fetchOnce(ctx, afresh)
	}
	switch err := m.fetchOnce(ctx, incremental); {
	case worker.HasReason(err, worker.Incomplete):
		return m.fetchOnce(ctx, withoutHaves)
	case worker.HasReason(err, worker.Damaged):
		return m.fetchOnce(ctx, afresh)
	default:
		return err
	}
}

// lacksHistory is true if another config fetched the store with a depth, and this one has none.
func (m *Mirror) lacksHistory() bool {
	manifest := m.Manifest()
	return manifest != nil && manifest.Shallow && m.source.Depth == 0
}

// depth is 0 for a store that has the whole history, on which another config may count.
func (m *Mirror) depth() int {
	if manifest := m.Manifest(); manifest != nil && !manifest.Shallow {
		return 0
	}
	return m.source.Depth
}

func withTimeout(ctx context.Context, timeout time.Duration, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, &worker.Failure{
		Reason: worker.Transient,
		Cause:  fmt.Sprintf("%s within %v", what, timeout),
		Fix:    "Check the server and the network, or raise gitsnap_fetch_timeout.",
	})
}

func (m *Mirror) fetchOnce(ctx context.Context, scope scope) error {
	process, err := worker.Start(m.registry.SocketDir)
	if err != nil {
		return err
	}
	defer process.Kill()

	targets, head, err := m.list(ctx, process)
	if err != nil {
		return err
	}

	fetched := store.Fetched{URL: m.source.URL, Head: head, Refs: map[string]store.Tip{}, Shallow: m.depth() > 0}
	var previous map[string]store.Tip
	if scope != afresh {
		manifest := m.Manifest()
		previous, fetched.Keep = manifest.Refs, manifest.Packs
	}
	tips := tipsByObject(previous)
	request := worker.PackRequest{Packs: worker.Packs{Dir: m.store.Dir, Names: fetched.Keep}, Wants: wants(targets, tips), Depth: m.depth()}
	if len(request.Wants) == 0 {
		process.HangUp(ctx)
	} else {
		if scope == incremental {
			request.Haves = haves(previous, targets)
		}
		if request.Staging, err = m.store.Dir.MakeTemp(); err != nil {
			return cacheFailure(err)
		}
		defer os.RemoveAll(request.Staging)
		result, err := process.Pack(ctx, request)
		if err != nil {
			return err
		}
		fetched.Staged = result.Staged
		for _, tip := range result.Tips {
			tips[tip.Object] = tip
		}
	}
	for name, id := range targets {
		fetched.Refs[name] = tips[id]
	}
	return m.publish(fetched, scope)
}

func (m *Mirror) list(ctx context.Context, process *worker.Process) (targets map[string]store.ID, head string, err error) {
	// Listing is quick for any repository, so a silent server need not use up the whole timeout.
	ctx, cancel := withTimeout(ctx, max(30*time.Second, m.source.Timeout/20), "the server did not list its refs")
	defer cancel()
	advertised, err := process.List(ctx, m.source)
	if err != nil {
		return nil, "", err
	}
	if targets = mapRefs(advertised.Refs, m.source.Refspecs); len(targets) == 0 {
		return nil, "", errNoRefs
	}
	return targets, advertised.Head, nil
}

// Probe lists the remote's refs, and changes neither what is served nor the mirror's health.
func (m *Mirror) Probe() error {
	release, err := m.registry.takeFetchSlot(m.ctx)
	if err != nil {
		return err
	}
	defer release()
	process, err := worker.Start(m.registry.SocketDir)
	if err == nil {
		defer process.Kill()
		ctx, cancel := withTimeout(m.ctx, m.source.Timeout, "the server did not list its refs")
		defer cancel()
		if _, _, err = m.list(ctx, process); err == nil {
			process.HangUp(ctx)
		}
	}
	return m.describe(worker.AsFailure(err))
}

func (m *Mirror) publish(fetched store.Fetched, scope scope) error {
	before := m.Manifest()
	if err := m.store.Publish(fetched); err != nil {
		return cacheFailure(err)
	}
	if scope == afresh {
		m.damaged.Store(false)
	}
	if before == nil || !maps.Equal(before.Refs, fetched.Refs) {
		m.registry.Log.Info(fmt.Sprintf("remote %s: fetched changes; it has %d refs", m.source.URL, len(fetched.Refs)))
	}
	return nil
}

func cacheFailure(err error) error {
	return &worker.Failure{
		Reason: worker.Transient,
		Cause:  fmt.Sprintf("cannot write to the cache (%v)", err),
		Fix:    "Check the free space and the owner of cachedir.",
	}
}

// mapRefs applies the refspecs. Where two map to one name, the first wins.
func mapRefs(advertised map[string]store.ID, refspecs []config.Refspec) map[string]store.ID {
	targets := map[string]store.ID{}
	for _, refspec := range slices.Backward(refspecs) {
		for ref, id := range advertised {
			if name, matches := refspec.Map(ref); matches && isUsable(name) {
				targets[name] = id
			}
		}
	}
	return targets
}

// isUsable reports whether a ref can name an environment, which Salt sends as text and uses in paths.
func isUsable(ref string) bool {
	return utf8.ValidString(ref) && !strings.ContainsFunc(ref, unicode.IsControl) &&
		!strings.Contains(ref, "..") && !strings.Contains(ref+"/", "//")
}

// tipsByObject indexes what is already here and verified.
func tipsByObject(refs map[string]store.Tip) map[store.ID]store.Tip {
	tips := map[store.ID]store.Tip{}
	for _, tip := range refs {
		tips[tip.Object] = tip
		if !tip.Commit.IsZero() {
			tip.Object = tip.Commit
			tips[tip.Commit] = tip
		}
	}
	return tips
}

func wants(targets map[string]store.ID, known map[store.ID]store.Tip) []store.ID {
	wanted := map[store.ID]bool{}
	for _, id := range targets {
		if _, isKnown := known[id]; !isKnown {
			wanted[id] = true
		}
	}
	return slices.Collect(maps.Keys(wanted))
}

// haves puts first the old tips of the refs that moved, which are likeliest
// to be ancestors of the wants, then branches, then tags.
func haves(previous map[string]store.Tip, targets map[string]store.ID) []store.ID {
	var moved, unmoved []string
	for _, name := range slices.Sorted(maps.Keys(previous)) {
		if previous[name].Object == targets[name] {
			unmoved = append(unmoved, name)
		} else {
			moved = append(moved, name)
		}
	}
	commits := commitsOf(previous, slices.Concat(moved, unmoved))
	return commits[:min(len(commits), maxHaves)]
}
