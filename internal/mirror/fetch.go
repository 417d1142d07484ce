package mirror

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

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

func (m *Mirror) fetch(ctx context.Context, isAsked bool) error {
	parts := m.newComposition()
	parts.isAsked = isAsked
	if err := m.fetchRefs(ctx, parts); err != nil {
		return err
	}
	err := m.retryLacking(parts)
	if worker.HasReason(err, worker.Damaged) {
		m.markDamaged(err)
		return m.fetchRefs(ctx, parts)
	}
	return err
}

func (m *Mirror) fetchRefs(ctx context.Context, parts *composition) error {
	return m.inTurn(ctx, func() error {
		release, err := m.registry.takeFetchSlot(ctx, m.source)
		if err != nil {
			return err
		}

		ctx, cancel := withTimeout(ctx, m.source.Timeout, "the fetch did not finish")
		defer cancel()
		try := func(scope scope) error {
			d := m.newDownload(scope)
			defer d.staging.clear()
			err := d.run(ctx)
			release(err) // the host has answered or failed, and the commits' parts may be on another
			if err != nil {
				return err
			}
			return m.publishDownload(ctx, d, scope, parts)
		}
		if m.needsAllAfresh() {
			return try(afresh)
		}
		switch err := try(incremental); {
		case worker.HasReason(err, worker.Incomplete):
			return try(withoutHaves)
		case worker.HasReason(err, worker.Damaged):
			m.markDamaged(err)
			return try(afresh)
		default:
			return err
		}
	})
}

// needsAllAfresh is also true for packs that were fetched with a depth, or under other options, than this config has.
func (m *Mirror) needsAllAfresh() bool {
	manifest := m.Manifest()
	return manifest == nil || m.store.IsDamaged() || !m.store.Intact() || manifest.Inherited != "" || manifest.Shallow && m.depth() == 0
}

// depth is 0 for a store that has the whole history, on which another config may count.
func (m *Mirror) depth() int {
	if manifest := m.Manifest(); manifest != nil && !manifest.Shallow || m.wantsHistory.Load() {
		return 0
	}
	return m.source.Depth
}

func withTimeout(ctx context.Context, timeout time.Duration, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, &worker.Failure{
		Reason: worker.TimedOut,
		Cause:  fmt.Sprintf("%s within %v", what, timeout),
		Fix:    "Check the server and the network, or raise gitsnap_fetch_timeout.",
	})
}

func (m *Mirror) publishDownload(ctx context.Context, d *download, scope scope, parts *composition) error {
	before := m.Manifest()
	if scope == afresh && before != nil {
		m.parts.isReplacing.Store(true)
		defer m.parts.isReplacing.Store(false)
		// The remote may no longer have what a run, a lock or a last-good pointer needs.
		request := m.keepingHeld(d.staged)
		request.Salvage = true
		salvaged, err := m.repack(ctx, request, &d.staging)
		if err != nil {
			return err
		}
		d.staged = slices.DeleteFunc([]string{salvaged}, func(path string) bool { return path == "" })
	}
	if scope == afresh {
		clear(parts.tried) // what an earlier try has staged is gone
	}
	parts.begin(d.base, d.staged, d.complete)
	defer parts.staging.clear()
	if m.source.HasParts() {
		if err := m.composeFetched(parts, d, scope); err != nil {
			return err
		}
	}
	if err := parts.fetchDownloadedLFS(d, scope); err != nil {
		return err
	}
	ctx, cancel := m.afterParts()
	defer cancel()
	fetched := store.Fetched{URL: m.source.URL, Head: d.head, Refs: d.refs(), Keep: d.base.Names, Shallow: d.depth > 0}
	var err error
	if fetched.Staged, err = m.repack(ctx, worker.RepackRequest{Join: parts.staged, Packs: worker.Packs{Dir: m.store.Dir}}, &d.staging); err != nil {
		return err
	}
	if err := parts.publishFetched(fetched); err != nil {
		return err
	}
	m.surveyed.add(m.Manifest(), d.surveyed)
	return nil
}

// repack spares the worker if there is nothing to join or to keep.
func (r *Repo) repack(ctx context.Context, request worker.RepackRequest, staging *staging) (staged string, err error) {
	if len(request.Join) < 2 && len(request.Packs.Names) == 0 {
		return append(slices.Clone(request.Join), "")[0], nil
	}
	if request.Staging, err = staging.add(); err != nil {
		return "", err
	}
	return withWorker(r.registry, func(process *worker.Process) (string, error) { return process.Repack(ctx, request) })
}

// patience is for what is quick with any repository, so that a silent server need not use up the whole timeout.
func (m *Mirror) patience() time.Duration { return max(30*time.Second, m.source.Timeout/20) }

func (m *Mirror) list(ctx context.Context, process *worker.Process) (targets map[string]store.ID, head string, err error) {
	ctx, cancel := withTimeout(ctx, m.patience(), "the server did not list its refs")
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
	release, err := m.registry.takeFetchSlot(m.ctx, m.source)
	if err != nil {
		return m.describe(worker.AsFailure(err))
	}
	ctx, cancel := withTimeout(m.ctx, m.source.Timeout, "the server did not list its refs")
	defer cancel()
	err = m.registry.fetchers.With(ctx, m.source, func(process *worker.Process) error {
		_, _, err := m.list(ctx, process)
		return err
	})
	release(err)
	return m.describe(worker.AsFailure(err))
}

func cacheFailure(err error) error {
	if failure := worker.AsFailure(err); failure.Fix != "" {
		return failure
	}
	return &worker.Failure{Reason: worker.Transient, Cause: fmt.Sprintf("cannot write to the cache (%v)", err), Fix: worker.FixCache}
}
