package composer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Complete makes a commit that FindCommit found whole for an entry, with the network if need be. What it
// returns is published in the packs, and kept there long enough for the caller to hold it.
// Unless somebody has asked, a dependency that has failed is left to its back-off.
func (c *Composer) Complete(entry *config.Remote, tip store.Tip, isAsked bool) (store.Tip, error) {
	if !tip.Lacking {
		return tip, nil
	}
	job := c.NewJob(isAsked)
	job.pinner = entry
	whole, err := job.publishOne(c.Repo.InTurn, tip)
	if err != nil {
		return tip, err
	}
	if whole.Fault != "" {
		return whole, errors.New(whole.Refusal(config.Policy{MaxEntries: whole.Entries}))
	}
	return whole, nil
}

// FetchLFS gets what a commit lacks that an entry is about to pin. If that fails, the
// requests for those files say why, and each fetch tries again while the pin lasts.
func (c *Composer) FetchLFS(entry *config.Remote, commit store.ID) {
	searched, isKnown := c.Repo.Store.Dependencies().SearchedIn(c.Repo.Manifest().Packs)[commit]
	if entry.Source.ForLFS == nil || isKnown && !searched.Lacking {
		return
	}
	files, err := c.Repo.ListLFS(entry.Source, commit)
	isLacking := func(file compose.LFSFile) bool { return file.Content.IsZero() && file.Fault == "" }
	if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(files.ByPath)), isLacking) {
		return
	}
	job := c.NewJob(true)
	job.pinner = entry
	_ = c.Repo.InTurnSoon(c.ctx, func() error {
		_, err := job.publish(commits{}, commits{ids: []store.ID{commit}})
		return err
	})
}

// ComposeOffline gives a commit of the history its dependencies, if they are all here.
func (c *Composer) ComposeOffline(raw store.Tip) (store.Tip, error) {
	for _, served := range c.Collector.ServedTips() {
		if served.Commit == raw.Commit && served.Entries > 0 {
			served.Object = raw.Object
			return served, nil
		}
	}
	var composed compose.Result
	var firstPack string
	dependencies := c.Repo.Store.Dependencies()
	request := compose.Request{Source: c.Source, Commits: []store.ID{raw.Commit}, Files: dependencies.Files}
	err := c.Repo.WithSoundPacks(func(packs git.Packs) (err error) {
		firstPack = cmp.Or(packs.Names...)
		composed, err = worker.Compose.Read(c.Repo.Ctx, c.Repo.Workers, packs, request)
		return err
	})
	if err != nil {
		return store.Tip{}, err
	}
	if !composed.NeedsStaging {
		tip, err := pick(composed.Tips, raw)
		if err != nil || tip.Fault != "" || c.Collector.KeepBriefly(tip, firstPack) {
			return explainLack(tip, dependencies), err
		}
	}
	job := c.NewJob(false)
	job.isOffline = true
	tip, err := job.publishOne(c.Repo.InTurnSoon, raw)
	return explainLack(tip, dependencies), err
}

func (j *Job) publishOne(inTurn func(context.Context, func() error) error, raw store.Tip) (tip store.Tip, err error) {
	err = inTurn(j.ctx, func() error {
		tips, err := j.publish(commits{ids: []store.ID{raw.Commit}}, commits{})
		if err == nil {
			tip, err = pick(tips, raw)
		}
		if err == nil {
			j.Collector.KeepBriefly(tip, "") // in the turn, that is always in time
		}
		return err
	})
	if fault.Is(err, fault.Damaged) {
		j.Repo.StartRepair(err)
	}
	if err == nil {
		j.OnChange() // a ref may have waited for the same dependencies
	}
	return tip, err
}

func explainLack(tip store.Tip, dependencies *store.Dependencies) store.Tip {
	if !tip.Lacking {
		return tip
	}
	tip.Fix = "Submodules and LFS files are fetched for the tips of refs and for the commits that the config names. Tag it or name it, and run salt-run gitsnap.update"
	for _, named := range dependencies.Named {
		if named.Commit == tip.Commit && named.Lacking {
			tip.Fault, tip.Fix = named.Fault, named.Fix
		}
	}
	return tip
}
