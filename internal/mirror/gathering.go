package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

const (
	// parallelErrands bounds the workers that fetch one remote's parts.
	parallelErrands = 4
	// errandBytes bounds what is lost if a download of LFS files is broken off.
	errandBytes = 256 << 20
	// keptHaves is how many commits of a submodule's repository the ledger holds.
	keptHaves     = 32
	forgetSetback = 24 * time.Hour
)

// setback is why a part is not here, and when a poll may try it again.
type setback struct {
	failure  worker.Failure
	inRow    int
	retryAt  time.Time
	searched store.ID
}

// gathering fetches the parts that a composition needs.
type gathering struct {
	*composition
	source config.Source
	// mu guards the composition, the mirror's setbacks and the rest.
	mu    sync.Mutex
	bytes config.Size
	// retries gives parts that fail alike one jitter, or each would try a rejected password at a poll of its own.
	retries map[failing]time.Time
}

type failing struct {
	reason worker.Reason
	inRow  int
}

// newGathering leaves alone the parts whose pause after a failure has not ended.
func (c *composition) newGathering(source config.Source) *gathering {
	m := c.mirror
	maps.DeleteFunc(m.setbacks, func(_ worker.Part, s setback) bool { return time.Since(s.retryAt) > forgetSetback })
	for part, setback := range m.setbacks {
		if !c.isAsked && !c.isOffline && time.Now().Before(setback.retryAt) {
			c.failed[part] = setback.failure
		}
	}
	return &gathering{composition: c, source: source, retries: map[failing]time.Time{}}
}

// shareFailures lets readers say why a file is not here.
func (m *Mirror) shareFailures() {
	failed := make(map[worker.Part]worker.Failure, len(m.setbacks))
	for part, setback := range m.setbacks {
		failed[part] = setback.failure
	}
	m.parts.mu.Lock()
	defer m.parts.mu.Unlock()
	m.parts.failed = failed
}

// fetch leaves each part either staged or failed. Its error is one that concerns the whole fetch.
func (g *gathering) fetch(ctx context.Context, needed []worker.Part) error {
	defer g.mirror.shareFailures()
	needed = slices.DeleteFunc(needed, func(part worker.Part) bool {
		if g.tried[part] {
			g.fail(part, worker.Failure{Reason: worker.Transient, Cause: "it arrived incomplete"}, store.ID{})
			return true
		}
		g.tried[part] = true
		return false
	})
	byHost := map[hostKey][][]worker.Part{}
	for _, errand := range errands(needed) {
		target, _ := config.Source{}.At(cmp.Or(errand[0].Server, errand[0].URL))
		host := hostOf(target)
		host.isParts = true
		byHost[host] = append(byHost[host], errand)
	}
	var hosts errgroup.Group
	slots := make(chan struct{}, parallelErrands)
	for host, errands := range byHost {
		hosts.Go(func() error { return g.fromHost(ctx, host, errands, slots) })
	}
	return cmp.Or(hosts.Wait(), g.mirror.ctx.Err())
}

// errands groups parts into the work of one worker each.
func errands(parts []worker.Part) (all [][]worker.Part) {
	open, bytes := map[worker.Origin]int{}, map[worker.Origin]int64{}
	for _, part := range parts {
		i, isOpen := open[part.Origin]
		if !isOpen || part.IsLFS && (len(all[i]) == worker.MaxFilesAtOnce || bytes[part.Origin]+part.File.Size > errandBytes) {
			i, all = len(all), append(all, nil)
			open[part.Origin], bytes[part.Origin] = i, 0
		}
		all[i], bytes[part.Origin] = append(all[i], part), bytes[part.Origin]+part.File.Size
	}
	return all
}

// fromHost sends one errand ahead, so that a wrong password or a dead server is met once and not for each
// submodule. The entry's own host has just answered, so there a failure speaks only for its origin.
func (g *gathering) fromHost(ctx context.Context, host hostKey, errands [][]worker.Part, slots chan struct{}) error {
	send := func(errand []worker.Part) error {
		slots <- struct{}{}
		defer func() { <-slots }()
		release, err := g.mirror.registry.hosts.take(ctx, host)
		if err != nil {
			g.failAll(errand, *worker.AsFailure(err))
			return nil
		}
		defer release(nil)
		return g.send(ctx, errand)
	}
	first := errands[0]
	if err := send(first); err != nil {
		return err
	}
	g.mu.Lock()
	failure := g.failed[first[0]]
	g.mu.Unlock()
	entry := g.source
	isOwn := config.Router{Entry: entry, Reached: entry}.TrustIn(cmp.Or(first[0].Server, first[0].URL)) == config.Own
	var rest errgroup.Group
	for _, errand := range errands[1:] {
		if failure.IsOfHost() && (!isOwn || errand[0].Origin == first[0].Origin) {
			g.failAll(errand, failure)
		} else {
			rest.Go(func() error { return send(errand) })
		}
	}
	return rest.Wait()
}

func (g *gathering) send(ctx context.Context, errand []worker.Part) error {
	m := g.mirror
	request, err := g.request(errand)
	if err != nil {
		return err
	}
	overLimit := worker.Failure{
		Reason: worker.TooLarge, Cause: fmt.Sprintf("the parts of this fetch take more than %v", m.source.Limits.PackSize),
		Fix: "Later fetches bring the rest. To have it at once, raise gitsnap_max_pack_size.",
	}
	var gathered worker.Gathered
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case !g.spend(0):
		err = &overLimit
	default:
		gathered, err = withWorker(m.registry, func(process *worker.Process) (worker.Gathered, error) { return process.Gather(ctx, request) })
	}
	if err == nil && !g.spend(config.Size(packBytes(gathered.Staged...))) {
		err = &overLimit
	}
	if worker.HasReason(err, worker.Damaged) {
		return err
	} else if err != nil {
		g.failAll(errand, *worker.AsFailure(err))
		return nil
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	g.staged = append(g.staged, gathered.Staged...)
	maps.Copy(g.ledger.Files, gathered.Files)
	for _, part := range errand {
		if failure, hasFailed := gathered.Failed[part]; hasFailed {
			g.fail(part, failure, gathered.Searched)
			continue
		}
		if delete(m.setbacks, part); !part.IsLFS {
			known := slices.DeleteFunc(slices.Clone(g.ledger.Submodules[part.URL]), func(id store.ID) bool { return id == part.Commit })
			g.ledger.Submodules[part.URL] = append([]store.ID{part.Commit}, known[:min(len(known), keptHaves-1)]...)
		}
	}
	return nil
}

// spend reports whether the parts are still within the limit of one fetch.
func (g *gathering) spend(bytes config.Size) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.bytes += bytes
	return g.bytes <= g.mirror.source.Limits.PackSize
}

func (g *gathering) request(errand []worker.Part) (request worker.PartsRequest, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.mirror
	request = worker.PartsRequest{
		Source: g.source, Packs: g.base, Staged: slices.Clone(g.staged), Parts: errand,
		Haves: g.ledger.Submodules[errand[0].URL], Searched: m.setbacks[errand[0]].searched, Patience: m.patience(),
	}
	if slices.ContainsFunc(errand, func(part worker.Part) bool { return m.setbacks[part].searched != request.Searched }) {
		request.Searched = store.ID{}
	}
	request.Staging, err = g.staging.add()
	return request, err
}

func (g *gathering) failAll(errand []worker.Part, failure worker.Failure) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, part := range errand {
		g.fail(part, failure, store.ID{})
	}
}

func (g *gathering) fail(part worker.Part, failure worker.Failure, searched store.ID) {
	m := g.mirror
	m.mu.Lock()
	interval := m.interval()
	m.mu.Unlock()
	reason, inRow := failure.Reason, m.setbacks[part].inRow+1
	if failure.IsOfHost() {
		reason = worker.Rejected // waiting for a silent server holds up the next fetch
	}
	if m.setbacks == nil {
		m.setbacks = map[worker.Part]setback{}
	}
	alike := failing{reason, inRow}
	if g.retries[alike].IsZero() {
		g.retries[alike] = time.Now().Add(backoff(reason, inRow, interval))
	}
	g.failed[part], m.setbacks[part] = failure, setback{failure, inRow, g.retries[alike], searched}
}
