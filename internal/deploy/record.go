package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gitsnap/internal/deploy/history"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

// recorders returns the configs whose commits go into the history: the master's if there is
// one, so that a salt-run with an edited config leaves no trace of what minions never got.
func (s *State) recorders() []*Deployer {
	return s.deployersWhere(func(d *Deployer) bool { return !d.remotes.Config.OneRun && d.isServed() })
}

// Record brings the history up to what is served, and logs each change.
func (s *State) Record() {
	s.recording.Lock()
	defer s.recording.Unlock()
	for _, d := range s.recorders() {
		d.record()
	}
}

// AsOneUpdate makes one step of the history of all that changes until end is called, which does not wait for the disk.
func (s *State) AsOneUpdate() (end func()) {
	s.Record()
	endGroup := s.History.Group()
	return func() {
		s.recording.Lock()
		recorders := s.recorders()
		go func() {
			defer s.recording.Unlock()
			defer endGroup()
			for _, d := range recorders {
				d.record()
			}
		}()
	}
}

// TrimHistory drops what is past the config's limits.
func (s *State) TrimHistory() {
	for _, d := range s.recorders() {
		if len(d.remotes.All) > 0 {
			s.warnNoHistory(s.History.Trim(d.remotes.IDs(), d.remotes.Config.History, time.Now()))
		}
	}
}

func (s *State) warnNoHistory(err error) {
	if err != nil {
		s.Log.WarnOnce(fmt.Sprintf("cannot write the history (%v), so a restart would lose its newest part. "+
			"Check the free space and the owner of cachedir", store.RootCause(err)))
	}
}

// record is called with recording locked.
func (d *Deployer) record() {
	if d.ctx.Err() != nil {
		return // a daemon that is stopping cannot read every commit
	}
	earlier, rev := d.recorded, d.revisions.NewestQuietly()
	if rev == earlier {
		return
	}
	byEntry := map[string]map[string]history.Served{}
	hasSameEnvs := earlier != nil && slices.Equal(rev.Envs(), earlier.Envs())
	for _, s := range rev.Remotes {
		if s.Manifest != nil && (!hasSameEnvs || s.Repo != earlier.Of(s.Remote).Repo) {
			byEntry[s.ID] = serving(s, rev.Envs())
		}
	}
	d.recorded = rev
	changes, err := d.History.Note(byEntry, d.remotes.Config.History, time.Now())
	d.logChanges(changes)
	d.warnNoHistory(err)
}

// serving leaves out the environments to which the entry gives nothing.
func serving(s *revision.State, envs []string) map[string]history.Served {
	serving := map[string]history.Served{}
	for _, env := range envs {
		if layer, err := s.Served(env); err != nil {
			serving[env] = history.Served{Refused: true}
		} else if layer != nil {
			serving[env] = s.AsServed(layer)
		}
	}
	return serving
}

// logChanges writes warnings, since Salt's log has no lower level by default. Environments that move together share a line.
func (d *Deployer) logChanges(changes []history.Change) {
	envs := map[string][]string{}
	for _, change := range changes {
		remote := d.remotes.ByID(change.Entry)
		line := fmt.Sprintf("deployed %s %s: ref %q from %s to %s",
			remote.Kind, remote.Label, cmp.Or(change.New.Ref, change.Old.Ref), describe(change.Old), describe(change.New))
		envs[line] = append(envs[line], change.Env)
	}
	for _, line := range slices.Sorted(maps.Keys(envs)) {
		d.Log.Warn(fmt.Sprintf("%s, in %s", line, some(slices.Sorted(slices.Values(envs[line])))))
	}
}

func describe(served history.Served) string {
	if served.Refused {
		return "a refusal"
	}
	return cmp.Or(served.Tip.Commit.Text(), "nothing")
}
