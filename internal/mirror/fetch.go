package mirror

import (
	"context"

	"gitsnap/internal/composer"
	"gitsnap/internal/fault"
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

// fetch is one attempt.
func (m *Mirror) fetch(isAsked bool) error {
	job := m.Composer.NewJob(isAsked)
	if err := m.fetchRefs(job); err != nil {
		return err
	}
	retry := job.Retry()
	if retry == nil {
		return nil
	}
	m.registry.OnChange() // the new refs need not wait for that
	err := retry()
	if fault.Is(err, fault.Damaged) {
		m.MarkDamaged(err)
		return m.fetchRefs(job)
	}
	return err
}

// fetchRefs builds on as much of the store as the server and the packs allow.
func (m *Mirror) fetchRefs(job *composer.Job) error {
	return m.InTurn(m.ctx, func() error {
		release, err := m.Workers.WaitForRemote(m.ctx, m.source)
		if err != nil {
			return err
		}
		ctx, cancel := worker.WithTimeout(m.ctx, m.source.Timeout, "the fetch did not finish")
		defer cancel()
		try := func(scope scope) error {
			r := m.newReceiver(scope)
			defer r.Discard()
			err := r.run(ctx)
			release(err) // the host has answered or failed, and submodules and LFS files may be on another
			if err != nil {
				return err
			}
			return m.publish(ctx, r, job)
		}
		if m.needsAllAfresh() {
			return try(afresh)
		}
		switch err := try(incremental); {
		case fault.Is(err, fault.Incomplete):
			return try(withoutHaves)
		case fault.Is(err, fault.Damaged):
			m.MarkDamaged(err)
			return try(afresh)
		default:
			return err
		}
	})
}

func (m *Mirror) publish(ctx context.Context, r *receiver, job *composer.Job) error {
	publish := func() error {
		if err := job.Add(r.Change, r.fetched); err != nil {
			return err
		}
		return m.Publish(m.ctx, m.source, r.Change)
	}
	if r.fetched.IsAfresh && m.Manifest() != nil {
		return m.collector.Salvage(ctx, r.Change, publish)
	}
	return publish()
}

// needsAllAfresh is also true for packs that were fetched with a depth, or under other options, than this config has.
func (m *Mirror) needsAllAfresh() bool {
	manifest := m.Manifest()
	return manifest == nil || m.Store.IsDamaged() || !m.Store.Intact() || manifest.Inherited != "" || manifest.Shallow && m.depth() == 0
}

// depth is 0 for a store that has the whole history, on which another config may count.
func (m *Mirror) depth() int {
	if manifest := m.Manifest(); manifest != nil && !manifest.Shallow || m.wantsHistory.Load() {
		return 0
	}
	return m.source.Depth
}

// Probe lists the remote's refs, and changes neither what is served nor the mirror's health.
func (m *Mirror) Probe() error {
	release, err := m.Workers.WaitForRemote(m.ctx, m.source)
	if err != nil {
		return m.describe(fault.Of(err))
	}
	ctx, cancel := worker.WithTimeout(m.ctx, m.source.Timeout, "the server did not list its refs")
	defer cancel()
	err = m.Workers.WithFetcher(ctx, m.source, func(process *worker.Process) error {
		_, _, err := m.list(ctx, process)
		return err
	})
	release(err)
	return m.describe(fault.Of(err))
}
