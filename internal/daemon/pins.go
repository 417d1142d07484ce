package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/history"
	"gitsnap/internal/pin"
)

type pinReport = bridge.Report[bridge.Change]

func (s *session) pin(args bridge.Pin) (pinReport, error) {
	g, err := s.beginPinning(args.Env)
	if err != nil {
		return pinReport{}, err
	}
	named, err := s.resolveCommits(g, args)
	if err != nil {
		return pinReport{}, err
	}
	earlier := g.pins.All()[args.Env]
	next := pin.Pin{Since: time.Now(), Serving: map[string]history.Served{}}
	for i, remote := range s.remotes {
		served, isNamed := named[i]
		if !isNamed {
			layer, err := g.entries[i].Served(args.Env)
			if err != nil {
				return pinReport{}, fmt.Errorf("cannot pin %q: %w", args.Env, err)
			}
			served = s.asServed(i, layer)
		}
		next.Serving[remote.ID] = served
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(next.Serving)), func(served history.Served) bool { return served != history.Served{} }) {
		return pinReport{}, fmt.Errorf("cannot pin %q: no remote serves it anything. salt-run gitsnap.status lists what each does serve", args.Env)
	}
	if maps.Equal(next.Serving, earlier.Serving) {
		next = earlier
	}
	return s.putPin(g, args.Env, &next)
}

func (s *session) rollback(args bridge.Rollback) (pinReport, error) {
	g, err := s.beginPinning(args.Env)
	if err != nil {
		return pinReport{}, err
	}
	if earlier := g.pins.All()[args.Env]; args.Request != "" && earlier.Request == args.Request {
		return s.putPin(g, args.Env, &earlier)
	}
	past, err := s.pastOf(g, args.Env, args.To)
	for i := 0; i < len(s.remotes) && err == nil; i++ {
		id := s.remotes[i].ID
		past.Serving[id], err = s.readmit(i, past.Serving[id])
	}
	if err != nil {
		return pinReport{}, fmt.Errorf("cannot roll %q back: %w", args.Env, err)
	}
	return s.putPin(g, args.Env, &pin.Pin{Since: time.Now(), Serving: past.Serving, Until: past.Until, Request: args.Request})
}

// pastOf goes on from where an earlier rollback has stopped.
func (s *session) pastOf(g *generation, env string, update *int64) (past history.Past, err error) {
	if s.config.History.Length == 0 {
		return past, errors.New("gitsnap_history is 0, so no history is kept. Name a commit with salt-run gitsnap.pin")
	}
	if update != nil {
		past, err = s.daemon.book.After(s.entryIDs(), env, *update)
	} else {
		past, err = s.daemon.book.Previous(s.entryIDs(), env, cmp.Or(g.pins.All()[env].Until, history.Now))
	}
	if err != nil {
		err = fmt.Errorf("%w. See salt-run gitsnap.history, or name a commit with salt-run gitsnap.pin", err)
	}
	return past, err
}

// unpin takes any environment that is pinned, also one that the config has lost.
func (s *session) unpin(args bridge.Unpin) (pinReport, error) {
	g, err := s.beginPinning(args.Env)
	if _, isPinned := g.pins.All()[args.Env]; err != nil && !isPinned {
		return pinReport{}, err
	}
	return s.putPin(g, args.Env, nil)
}

// beginPinning refuses a faulty config, whose pin would hold only one half, and a mistyped environment.
func (s *session) beginPinning(env string) (*generation, error) {
	s.awaitFirstFetch()
	s.daemon.recordHistory()
	g := s.current()
	if faults := newReport[bridge.Change](s.config, bothHalves).Errors; len(faults) > 0 {
		return g, errors.New(strings.Join(faults, "; "))
	}
	// Without gitfs_remotes, the environments may be another backend's.
	if s.isKnownEnv(g, env) || env != "" && len(s.config.Fileserver.Remotes) == 0 {
		return g, nil
	}
	return g, fmt.Errorf("there is no environment %q. salt-run gitsnap.status lists them", env)
}

func (s *session) isKnownEnv(g *generation, env string) bool {
	return slices.Contains(g.envs(), env) || slices.ContainsFunc(s.entryIDs(), func(id string) bool { return s.daemon.book.Records(id)[env] != nil })
}

// putPin returns once every process serves the change.
func (s *session) putPin(before *generation, env string, next *pin.Pin) (pinReport, error) {
	d := s.daemon
	if next != nil {
		next.Since = next.Since.UTC().Truncate(time.Second)
	}
	earlier, wasPinned := before.pins.All()[env]
	isNews := next == nil && wasPinned || next != nil && (!maps.Equal(next.Serving, earlier.Serving) || next.Until != earlier.Until)
	if isNews {
		if err := d.pins.Put(env, next); err != nil {
			return pinReport{}, fmt.Errorf("cannot write to the cache (%w), so nothing has changed. Check the free space and the owner of cachedir", rootCause(err))
		}
		d.afterChange()
		d.recordHistory()
	}
	after, report := s.current(), newReport[bridge.Change](s.config, bothHalves)
	for i := range s.remotes {
		old, now := s.serving(before, i, []string{env})[env], s.serving(after, i, []string{env})[env]
		if old.Tip.Commit != now.Tip.Commit {
			addTo(&report, s, i, bridge.Change{Old: idText(old.Tip.Commit), New: idText(now.Tip.Commit)})
		}
		if _, err := after.entries[i].Served(env); err != nil {
			report.Errors = append(report.Errors, errorText(err))
		}
	}
	report.Generation, report.Pins = s.generationID(after), s.pinsOf(after)
	if isNews {
		s.announcePin(env, report.Pins)
	}
	if err := s.awaitAutoSync(); err != nil {
		report.Errors = append(report.Errors, err.Error())
	}
	return report, nil
}

func (s *session) announcePin(env string, pins map[string]bridge.Pinned) {
	if pinned, isPinned := pins[env]; isPinned {
		s.daemon.log.Warn(fmt.Sprintf("environment %q is pinned by a %s, and gets no new commits until salt-run gitsnap.unpin", env, pinned.By))
		s.daemon.announce("pinned", map[string]any{"saltenv": env, "by": pinned.By})
	} else {
		s.daemon.log.Warn(fmt.Sprintf("environment %q is no longer pinned", env))
		s.daemon.announce("unpinned", map[string]any{"saltenv": env})
	}
	s.daemon.changed.raise()
}

// pinsOf says how far behind each pin is.
func (s *session) pinsOf(g *generation) map[string]bridge.Pinned {
	pins := map[string]bridge.Pinned{}
	for env, held := range g.pins.All() {
		commits := newReport[bridge.PinnedCommit](s.config, bridge.Update{})
		pinned := bridge.Pinned{Signed: bridge.Signed{Since: held.Since.Format(time.RFC3339)}, By: "pin", Fileserver: commits.Fileserver, Pillar: commits.Pillar}
		if held.Until != 0 {
			pinned.By = "rollback"
		}
		for i, remote := range s.remotes {
			layer, _ := g.entries[i].Newest(env) // the remote's own status has the error
			newest := s.asServed(i, layer).Tip.Commit
			served, isHeld := held.Serving[remote.ID]
			commit := bridge.PinnedCommit{Commit: idText(served.Tip.Commit), Newest: idText(newest)}
			switch {
			case commit == bridge.PinnedCommit{}:
				continue
			case !isHeld:
				pinned.NotHeld = append(pinned.NotHeld, remote.Label)
				continue
			case !newest.IsZero():
				commit.Behind, _ = s.mirrorAt[i].Behind(served.Tip.Commit, newest) // the ids still tell
			}
			addTo(&commits, s, i, commit)
		}
		pins[env] = pinned
	}
	return pins
}

// heldBack lists the environments in which a pin keeps the remote at an index from serving its newest commit.
func (s *session) heldBack(g *generation, index int) (envs []string) {
	for _, env := range slices.Sorted(maps.Keys(g.pins.All())) {
		served, _ := g.entries[index].Served(env)
		newest, _ := g.entries[index].Newest(env)
		if s.asServed(index, served).Tip.Commit != s.asServed(index, newest).Tip.Commit {
			envs = append(envs, env)
		}
	}
	return envs
}
