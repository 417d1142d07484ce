package composer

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
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

const (
	// parallelBatches bounds the workers that fetch one remote's dependencies.
	parallelBatches = 4
	// batchBytes bounds what is lost if a fetch of LFS files is broken off.
	batchBytes = 256 << 20
	// keptHaves is how many commits of a submodule's repository are remembered.
	keptHaves   = 32
	forgetRetry = 24 * time.Hour
)

// retry is why a dependency is not here, and when a poll may try it again.
type retry struct {
	why      fault.Error
	inRow    int
	at       time.Time
	searched store.ID
}

// fetch gets the dependencies that a Job needs.
type fetch struct {
	*Job
	source config.Source
	// mu guards the job, its Composer's retries and the rest.
	mu    sync.Mutex
	bytes config.Size
	// retryAt gives dependencies that fail alike one jitter, or each would try a rejected password at a poll of its own.
	retryAt map[failing]time.Time
}

type failing struct {
	reason fault.Reason
	inRow  int
}

// newFetch leaves alone the dependencies whose back-off has not ended.
func (j *Job) newFetch(source config.Source) *fetch {
	maps.DeleteFunc(j.retries, func(_ compose.Dependency, r retry) bool { return time.Since(r.at) > forgetRetry })
	for dependency, retry := range j.retries {
		if !j.isAsked && !j.isOffline && time.Now().Before(retry.at) {
			j.failed[dependency] = retry.why
		}
	}
	return &fetch{Job: j, source: source, retryAt: map[failing]time.Time{}}
}

// shareFaults lets readers say why a file is not here.
func (c *Composer) shareFaults() {
	failed := make(map[compose.Dependency]fault.Error, len(c.retries))
	for dependency, retry := range c.retries {
		failed[dependency] = retry.why
	}
	c.Repo.SetFailed(failed)
}

// all leaves each dependency either staged or failed. Its error is one that concerns the whole fetch.
func (f *fetch) all(ctx context.Context, needed []compose.Dependency) error {
	defer f.shareFaults()
	needed = slices.DeleteFunc(needed, func(dependency compose.Dependency) bool {
		if f.tried[dependency] {
			f.fail(dependency, *fault.New(fault.Transient, "it arrived incomplete", ""), store.ID{})
			return true
		}
		f.tried[dependency] = true
		return false
	})
	byHost := map[worker.Host][][]compose.Dependency{}
	for _, batch := range inBatches(needed) {
		host := hostOf(batch[0])
		byHost[host] = append(byHost[host], batch)
	}
	var hosts errgroup.Group
	slots := make(chan struct{}, parallelBatches)
	for host, batches := range byHost {
		hosts.Go(func() error { return f.fromHost(ctx, host, batches, slots) })
	}
	return cmp.Or(hosts.Wait(), f.ctx.Err())
}

func hostOf(dependency compose.Dependency) worker.Host {
	target, _ := config.Source{}.At(cmp.Or(dependency.Server, dependency.URL))
	return worker.DependencyHost(target)
}

// inBatches groups dependencies into the work of one worker each.
func inBatches(dependencies []compose.Dependency) (all [][]compose.Dependency) {
	open, bytes := map[compose.Origin]int{}, map[compose.Origin]int64{}
	for _, dependency := range dependencies {
		i, isOpen := open[dependency.Origin]
		if !isOpen || dependency.IsLFS && (len(all[i]) == compose.MaxFilesAtOnce || bytes[dependency.Origin]+dependency.File.Size > batchBytes) {
			i, all = len(all), append(all, nil)
			open[dependency.Origin], bytes[dependency.Origin] = i, 0
		}
		all[i], bytes[dependency.Origin] = append(all[i], dependency), bytes[dependency.Origin]+dependency.File.Size
	}
	return all
}

// fromHost sends one batch ahead, so that a wrong password or a dead server is met once and not for each
// submodule. The entry's own host has just answered, so there a fault speaks only for its origin.
func (f *fetch) fromHost(ctx context.Context, host worker.Host, batches [][]compose.Dependency, slots chan struct{}) error {
	send := func(batch []compose.Dependency) error {
		slots <- struct{}{}
		defer func() { <-slots }()
		if why := f.pauses.of(host); why != nil {
			f.failAll(batch, *why)
			return nil
		}
		release, err := f.Repo.Workers.WaitFor(ctx, host)
		if err != nil {
			f.failAll(batch, *fault.Of(err))
			return nil
		}
		defer release(nil)
		return f.send(ctx, batch)
	}
	first := batches[0]
	if err := send(first); err != nil {
		return err
	}
	f.mu.Lock()
	why := f.failed[first[0]]
	f.mu.Unlock()
	entry := f.source
	isOwn := config.Router{Entry: entry, Reached: entry}.AccessOf(cmp.Or(first[0].Server, first[0].URL)) == config.Own
	var rest errgroup.Group
	for _, batch := range batches[1:] {
		if why.OfHost && (!isOwn || batch[0].Origin == first[0].Origin) {
			f.failAll(batch, why)
		} else {
			rest.Go(func() error { return send(batch) })
		}
	}
	return rest.Wait()
}

func (f *fetch) send(ctx context.Context, batch []compose.Dependency) error {
	packs, request, err := f.request(batch)
	if err != nil {
		return err
	}
	overLimit := fault.New(fault.TooLarge, fmt.Sprintf("the submodules and LFS files of this fetch take more than %v", f.Source.Limits.PackSize),
		"Later fetches bring the rest. To have it at once, raise gitsnap_max_pack_size.")
	var fetched compose.Fetched
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case !f.spend(0):
		err = overLimit
	default:
		fetched, err = worker.FetchDependencies.AloneFor(ctx, f.Repo.Workers, f.source, packs, request)
	}
	if err == nil && !f.spend(config.Size(store.PackBytes(fetched.Staged...))) {
		err = overLimit
	}
	if fault.Is(err, fault.Damaged) {
		return err
	} else if err != nil {
		f.failAll(batch, *fault.Of(err))
		return nil
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.change.Packs = f.change.Packs.With(fetched.Staged...)
	maps.Copy(f.dependencies().Files, fetched.Files)
	for _, dependency := range batch {
		if why, hasFailed := fetched.Failed[dependency]; hasFailed {
			f.fail(dependency, why, fetched.Searched)
			continue
		}
		delete(f.retries, dependency)
		if !dependency.IsLFS {
			known := slices.DeleteFunc(slices.Clone(f.dependencies().Submodules[dependency.URL]), func(id store.ID) bool { return id == dependency.Commit })
			f.dependencies().Submodules[dependency.URL] = append([]store.ID{dependency.Commit}, known[:min(len(known), keptHaves-1)]...)
		}
	}
	return nil
}

// spend reports whether the dependencies are still within the limit of one fetch.
func (f *fetch) spend(bytes config.Size) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bytes += bytes
	return f.bytes <= f.Source.Limits.PackSize
}

func (f *fetch) request(batch []compose.Dependency) (packs git.Packs, request compose.FetchRequest, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	request = compose.FetchRequest{
		Source: f.source, Dependencies: batch, Haves: f.dependencies().Submodules[batch[0].URL], Searched: f.retries[batch[0]].searched,
	}
	if slices.ContainsFunc(batch, func(dependency compose.Dependency) bool { return f.retries[dependency].searched != request.Searched }) {
		request.Searched = store.ID{}
	}
	request.Staging, err = f.change.Staging()
	return f.change.Packs, request, err
}

func (f *fetch) failAll(batch []compose.Dependency, why fault.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, dependency := range batch {
		f.fail(dependency, why, store.ID{})
	}
}

func (f *fetch) fail(dependency compose.Dependency, why fault.Error, searched store.ID) {
	alike := failing{why.Reason, f.retries[dependency].inRow + 1}
	if why.Pause > 0 {
		f.pause(hostOf(dependency), why, alike.inRow)
		f.failed[dependency], f.retries[dependency] = why, retry{why, alike.inRow, time.Now(), searched}
		return
	}
	if why.OfHost {
		alike.reason = fault.Rejected // waiting for a silent server holds up the next fetch
	}
	if f.retryAt[alike].IsZero() {
		f.retryAt[alike] = time.Now().Add(alike.reason.Backoff(alike.inRow, f.Interval()))
	}
	f.failed[dependency], f.retries[dependency] = why, retry{why, alike.inRow, f.retryAt[alike], searched}
}
