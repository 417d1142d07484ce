package composer

import (
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// With submodules or lfs: true, a tip gets a tree that has its dependencies in their places, and is refused while it lacks one.

// compose returns tips by their commits, less those that the packs do not hold. It changes only the job's change.
func (j *Job) compose(wanted commits) (map[store.ID]store.Tip, error) {
	if wanted.isEmpty() {
		return nil, nil
	}
	staging, err := j.change.Staging()
	if err != nil {
		return nil, err
	}
	request := compose.Request{Source: j.Source, Commits: wanted.ids, Prefixes: wanted.prefixes, Staging: staging}
	composed, err := untilNothingIsNeeded(j, worker.Compose, request, j.entries(), &j.plain)
	if err != nil || len(composed.Needed) > 0 {
		return composed.Tips, err
	}
	j.change.Stage(composed.Staged)
	maps.Copy(j.change.Found, composed.Known)
	for commit := range composed.Tips {
		j.isComposed[commit] = true
	}
	named := j.dependencies().Named
	for prefix, commit := range composed.Named {
		// What was whole is kept, though a repair may not have reached its servers.
		if tip, known := composed.Tips[commit], named[prefix]; !tip.Lacking || known.Commit != commit || known.Lacking {
			named[prefix] = tip
		}
	}
	return composed.Tips, nil
}

// composeFetched also restores the dependencies of every served tip, after a fetch afresh.
func (j *Job) composeFetched(fetched Fetched) error {
	whole := map[store.ID]store.Tip{}
	for _, tip := range j.Collector.ServedTips() {
		whole[tip.Commit] = tip
	}
	var ids []store.ID
	isNew := map[store.ID]bool{}
	for _, tip := range fetched.Tips {
		if !tip.Commit.IsZero() && tip.Fault == "" {
			ids, isNew[tip.Object] = append(ids, tip.Commit), true
		}
	}
	if fetched.IsAfresh {
		ids = slices.AppendSeq(ids, maps.Keys(whole))
	}
	named := j.namedCommits(j.change.Refs, func(tip store.Tip, isKnown bool) bool {
		return !isKnown || fetched.IsAfresh || j.isAsked && !tip.Lacking
	})
	tips, err := j.compose(commits{store.Sorted(slices.Values(ids)), named})
	if err != nil {
		return err
	}
	for commit, tip := range tips {
		if served, wasWhole := whole[commit]; wasWhole && tip.Lacking {
			j.Repo.Warn(fmt.Sprintf("commit %s stays served, but the cache may have lost a submodule or an LFS file of it: %s", commit.Short(), tip.Fault))
			tip.Tree, tip.Submodules, tip.Fault, tip.Fix, tip.Lacking = served.Tree, served.Submodules, "", "", false
			tip.Entries = max(tip.Entries, served.Entries)
			tips[commit] = tip
		}
	}
	for name, raw := range j.change.Refs {
		if isNew[raw.Object] {
			if j.change.Refs[name], err = pick(tips, raw); err != nil {
				return err
			}
		}
	}
	return nil
}

// pick returns the composed form of a tip.
func pick(composed map[store.ID]store.Tip, raw store.Tip) (store.Tip, error) {
	tip, isThere := composed[raw.Commit]
	if !isThere {
		return tip, fault.New(fault.Damaged, fmt.Sprintf("the cache is damaged (commit %s is incomplete)", raw.Commit.Short()), "")
	}
	tip.Object = raw.Object
	return tip, nil
}

// namedCommits returns those of the configs' names that are due, and may be commit ids since none of refs has them.
func (c *Composer) namedCommits(refs map[string]store.Tip, isDue func(tip store.Tip, isKnown bool) bool) []string {
	known := c.Repo.Store.Dependencies().Named
	return slices.DeleteFunc(commitPrefixes(c.Repo.Store.Named(), refs), func(prefix string) bool {
		tip, isKnown := known[prefix]
		return !isDue(tip, isKnown)
	})
}

// commitPrefixes leaves out the names of refs.
func commitPrefixes(names []string, refs map[string]store.Tip) []string {
	return config.CommitPrefixes(slices.DeleteFunc(names, func(name string) bool {
		return !refs[config.BranchPrefix+name].Object.IsZero() || !refs[config.TagPrefix+name].Object.IsZero()
	}))
}
