package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

// Rollback pins an environment to earlier commits, and marks those that it leaves as bad. It needs no remote.
func (d *Deployer) Rollback(args bridge.Rollback) (Moves, error) {
	c, err := d.newChange(args.Env, args.Actor, args.Force)
	if err != nil {
		return Moves{}, err
	}
	return c.run(func() error {
		if args.Request != "" && c.next.Envs[c.env].Request == args.Request {
			return nil
		}
		if err := c.rollback(args); err != nil {
			return fmt.Errorf("cannot roll %q back: %w", c.env, err)
		}
		return nil
	}, args.Test)
}

func (c *change) rollback(args bridge.Rollback) error {
	aimed, err := c.aim(args.Names)
	if err != nil {
		return err
	}
	past, err := c.pastOf(c.before, c.env, aimed, args.To, c.force)
	if err != nil {
		return err
	}
	next, earlier := c.signed, c.next.Envs[c.env].Top()
	next.IsRollback, next.Lends, next.Request, next.Serving = true, true, args.Request, map[string]history.Served{}
	if len(aimed) == len(c.remotes.All) {
		next.Until = past.Until
	} else {
		maps.Copy(next.Serving, earlier.Serving)
	}
	for _, remote := range aimed {
		if next.Serving[remote.ID], err = c.goBack(remote, past.Serving[remote.ID], args.To); err != nil {
			return err
		}
	}
	for _, remote := range c.remotes.All {
		if _, isHeld := next.Serving[remote.ID]; !isHeld && len(c.remotes.LostEntries(remote, earlier)) == 0 {
			next.Others = append(next.Others, remote.ID)
		}
	}
	c.next.Envs[c.env] = next
	c.endBadTrials()
	c.warnOfTrials()
	return c.newRefusal()
}

// aim adds the entries that serve the same commit as a named one, since that will be bad for the whole environment.
func (c *change) aim(names []string) ([]*remotes.Remote, error) {
	named, err := c.remotes.Named(names)
	var aimed []*remotes.Remote
	for _, s := range c.before.Remotes {
		commit := s.ServedCommit(c.env)
		if slices.ContainsFunc(named, func(other *remotes.Remote) bool {
			return other == s.Remote || !commit.IsZero() && commit == c.before.Of(other).ServedCommit(c.env)
		}) {
			aimed = append(aimed, s.Remote)
		}
	}
	return aimed, err
}

// goBack returns what the pin is to hold of a remote, and marks what that leaves.
func (c *change) goBack(remote *remotes.Remote, then history.Served, to *int64) (history.Served, error) {
	if !c.History.Knows(remote.ID) {
		return c.served(remote)
	}
	now := c.before.Of(remote).ServedCommit(c.env)
	if now == then.Tip.Commit {
		if served, err := c.served(remote); err == nil {
			return served, nil
		}
	}
	if err := c.allow(remote, then.Tip.Commit); err != nil {
		return then, err
	}
	left := []store.ID{now}
	if to != nil {
		// It may go forward again, from a commit that nobody has blamed.
		left = firstServedAfter(c.History.Of(remote.ID, c.env), *to)
		if now == c.before.Of(remote).NewestCommit(c.env) {
			left = append(left, now)
		}
	}
	for _, commit := range left {
		if commit != then.Tip.Commit {
			c.next.Mark(c.env, commit)
		}
	}
	return recheck(remote, then, true)
}

func firstServedAfter(records []history.Record, update int64) (commits []store.ID) {
	wasServed := map[store.ID]bool{}
	for _, record := range records {
		if record.Update > update && !wasServed[record.Tip.Commit] {
			commits = append(commits, record.Tip.Commit)
		}
		wasServed[record.Tip.Commit] = true
	}
	return commits
}

// pastOf returns what some remotes served after an update, or else the last time that this differed from now.
func (d *Deployer) pastOf(rev *revision.Revision, env string, among []*remotes.Remote, update *int64, takesBad bool) (past history.Past, err error) {
	if d.remotes.Config.History.Length == 0 {
		return past, errors.New("gitsnap_history is 0, so no history is kept. Name a commit with salt-run gitsnap.pin")
	}
	entries := map[string]*revision.State{}
	for _, remote := range among {
		if d.History.Knows(remote.ID) {
			entries[remote.ID] = rev.Of(remote)
		}
	}
	ids, isWhole := slices.Collect(maps.Keys(entries)), len(among) == len(d.remotes.All)
	if update != nil {
		past, err = d.History.After(ids, env, *update)
	} else {
		isBad := func(id string, commit store.ID) bool { return !takesBad && entries[id].IsBad(env, commit) }
		differs := func(id string) bool { return past.Serving[id].Tip.Commit != entries[id].ServedCommit(env) }
		// It goes on from where an earlier rollback has stopped.
		past.Until = cmp.Or(rev.Pins.All()[env].Until, history.Now)
		for isNew := false; !isNew && err == nil; isNew = slices.ContainsFunc(ids, differs) {
			past, err = d.History.Previous(ids, env, past.Until, isBad)
		}
	}
	if err == nil && isWhole && !slices.ContainsFunc(ids, func(id string) bool { return !past.Serving[id].Tip.Commit.IsZero() }) {
		err = history.ErrNoEarlier
	}
	if err != nil {
		err = fmt.Errorf("%w. See salt-run gitsnap.history, or name a commit with salt-run gitsnap.pin", err)
	}
	return past, err
}
