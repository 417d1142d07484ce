package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
)

// survey is the record at one instant, beside what is served.
type survey struct {
	rev     *revision.Revision
	env     string
	minions map[string]*minion
	reads   map[string][]read
	began   began

	// These save asking again for each minion.
	served  map[servedKey]string
	commits map[string]bridge.Commits
}

type servedKey struct {
	to *revision.Revision
	place
}

func (r *Record) survey(rev *revision.Revision, env string) *survey {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load()
	return &survey{
		rev: rev, env: env, minions: maps.Clone(r.minions), reads: maps.Clone(r.reads), began: r.began,
		served: map[servedKey]string{}, commits: map[string]bridge.Commits{},
	}
}

// remoteAt is nil if the config no longer has it.
func remoteAt(rev *revision.Revision, p place) *revision.State {
	if i := slices.IndexFunc(rev.Remotes, func(s *revision.State) bool { return s.Kind == p.Kind && s.Label == p.Remote }); i >= 0 {
		return rev.Remotes[i]
	}
	return nil
}

func servedAt(rev *revision.Revision, p place) string {
	if s := remoteAt(rev, p); s != nil {
		return s.ServedCommit(p.Env).Text()
	}
	return ""
}

func (s *survey) servedTo(to *revision.Revision, p place) string {
	commit, isKnown := s.served[servedKey{to, p}]
	if !isKnown {
		commit = servedAt(to, p)
		s.served[servedKey{to, p}] = commit
	}
	return commit
}

// of returns some reads, in the environment that was asked for.
func (s *survey) of(name string) []read {
	if s.env == "" {
		return s.reads[name]
	}
	return slices.DeleteFunc(slices.Clone(s.reads[name]), func(r read) bool { return r.Env != s.env })
}

// judge returns one of bridge.MinionStates, and whether a highstate now would read other commits.
func (s *survey) judge(id string) (state string, isBehind bool) {
	m := s.minions[id]
	if m == nil || m.Highstate == nil && m.PartialReads == "" && m.failing() == nil && m.Last.Kind == bridge.RunTest {
		return bridge.MinionNever, false
	}
	to, whole := s.rev.For(id), s.of(m.Highstate.reads())
	isOld := func(r read) bool { return s.servedTo(to, r.place) != r.Commit }
	// A highstate does not undo a partial run in an environment that it leaves alone.
	isBehind = m.Highstate == nil || slices.ContainsFunc(whole, isOld) || len(whole) == 0 && m.Highstate.Result != bridge.RunSucceeded ||
		slices.ContainsFunc(s.of(m.PartialReads), func(r read) bool {
			return isOld(r) && slices.ContainsFunc(whole, func(other read) bool { return other.place == r.place })
		})
	switch {
	case m.failing() != nil:
		return bridge.MinionFailing, isBehind
	case isBehind:
		return bridge.MinionBehind, true
	case m.Highstate.Result == bridge.RunUnknown:
		return bridge.MinionUnknown, false
	}
	return bridge.MinionCurrent, false
}

func noCounts() map[string]int {
	counts := map[string]int{}
	for _, state := range bridge.MinionStates {
		counts[state] = 0
	}
	return counts
}

// Count counts some minions by bridge.MinionStates, or with nil all that have run.
func (r *Record) Count(rev *revision.Revision, minions []string) map[string]int {
	s, counts := r.survey(rev, ""), noCounts()
	for _, id := range s.among(minions) {
		state, _ := s.judge(id)
		counts[state]++
	}
	return counts
}

func (s *survey) among(minions []string) []string {
	if minions == nil {
		return slices.Sorted(maps.Keys(s.minions))
	}
	return slices.Compact(slices.Sorted(slices.Values(minions)))
}

// Report takes the newest revision, and the runs in flight. If ask.Minions is nil, it tells of all that have run.
func (r *Record) Report(rev *revision.Revision, inFlight map[string]runs.Ended, ask bridge.AskFleet) (bridge.Fleet, error) {
	s := r.survey(rev, ask.Env)
	report := bridge.Fleet{Counts: noCounts(), Since: timeText(s.began.Record), CommitsSince: timeText(latest(s.began.Record, s.began.Commits))}
	if err := s.checkEnv(); err != nil {
		return report, err
	}
	hasRun, warnings, err := r.whoRan(ask.Commits, inFlight)
	if err != nil {
		return report, err
	}
	ids := s.among(ask.Minions)
	if matches := config.Glob(ask.Glob); ask.Glob != "" {
		if ids = slices.DeleteFunc(ids, func(id string) bool { return !matches(id) }); len(ids) == 0 {
			return report, errors.New("no accepted minion matches the target. Check it, and for a list add -L")
		}
	}
	report.Warnings = warnings
	var listed []string
	judged := map[string]bridge.Minion{}
	for _, id := range ids {
		state, isBehind := s.judge(id)
		if !hasRun(id) || ask.Behind && !isBehind || ask.Failed && state != bridge.MinionFailing || ask.Env != "" && !s.isInEnv(id) {
			continue
		}
		listed = append(listed, id)
		report.Counts[state]++
		if state == bridge.MinionNever {
			report.NeverRun = append(report.NeverRun, id)
		}
		_, isRunning := inFlight[id]
		judged[id] = bridge.Minion{State: state, Behind: isBehind, Running: isRunning}
	}
	if ask.HasTarget || ask.Env != "" || len(ask.Commits) > 0 || ask.Behind || ask.Failed {
		report.Minions, report.List = s.describeFirst(cmp.Or(ask.Rows, len(listed)), listed, judged), new(strings.Join(listed, ","))
	}
	report.Commits, report.Failures = s.byCommit(listed), s.failures(listed)
	return report, nil
}

func timeText(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}

// checkEnv keeps a misspelt name from passing for an environment in which all is well.
func (s *survey) checkEnv() error {
	if s.env == "" || slices.Contains(s.rev.Envs(), s.env) {
		return nil
	}
	for name := range s.reads {
		if len(s.of(name)) > 0 {
			return nil
		}
	}
	return fmt.Errorf("there is no environment %q, and no minion has run one. salt-run gitsnap.status lists them", s.env)
}

func (s *survey) isInEnv(id string) bool {
	m := s.minions[id]
	return m != nil && slices.ContainsFunc(m.readsInUse(), func(name string) bool { return len(s.of(name)) > 0 })
}

// whoRan takes in the runs that have not ended. Without commits, it takes every minion.
func (r *Record) whoRan(texts []string, inFlight map[string]runs.Ended) (hasRun func(id string) bool, warnings []string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := map[string]bool{}
	for _, text := range texts {
		prefix, err := deploy.ParseCommit(text)
		if err != nil {
			return nil, nil, err
		}
		commits := r.ran.withPrefix(prefix)
		for id, m := range r.minions {
			if len(commits) > 0 && r.ran.has(commits[0], m.Number) {
				found[id] = true
			}
		}
		for id, run := range inFlight {
			for _, commit := range placesOf(run.Reads) {
				if strings.HasPrefix(commit, prefix) && run.Applies != bridge.RunTest && run.Applies != "" {
					found[id], commits = true, append(commits, commit)
				}
			}
		}
		switch commits = slices.Compact(slices.Sorted(slices.Values(commits))); {
		case len(commits) > 1:
			return nil, nil, fmt.Errorf("several commits start with %s. Give more digits", prefix)
		case len(commits) == 0:
			warnings = append(warnings, r.unknown(prefix))
		}
	}
	return func(id string) bool { return len(texts) == 0 || found[id] }, warnings, nil
}

func (r *Record) unknown(prefix string) string {
	since := "yet"
	if at := latest(r.began.Record, r.began.Commits); !at.IsZero() {
		since = "since " + timeText(at) + ", which is as far back as the record goes"
	}
	return fmt.Sprintf("no minion has run commit %s %s. If later commits came in the same push, give the one that salt-run gitsnap.history lists", prefix, since)
}

func (s *survey) describeFirst(count int, ids []string, judged map[string]bridge.Minion) map[string]bridge.Minion {
	described := map[string]bridge.Minion{}
	byNeed := slices.SortedStableFunc(slices.Values(ids), func(a, b string) int { return bridge.ByNeed(judged[a].State, judged[b].State) })
	for _, id := range byNeed[:min(max(count, 0), len(ids))] {
		described[id] = s.describe(id, judged[id])
	}
	return described
}

func (s *survey) describe(id string, described bridge.Minion) bridge.Minion {
	for _, trial := range s.rev.Pins.TrialsOf(id) {
		if described.Trials == nil {
			described.Trials = map[string]string{}
		}
		described.Trials[trial.Env] = trial.Ref
	}
	if m := s.minions[id]; m != nil {
		described.LastRun, described.LastGood = s.describeRun(m.Last), s.describeRun(m.Good)
		if f := m.failing(); f != nil {
			described.NewlyFailing = f.Newly
		}
	}
	return described
}

func (s *survey) describeRun(r *run) *bridge.MinionRun {
	if r == nil {
		return nil
	}
	commits := s.commits[r.Reads]
	if commits == nil {
		commits = bridge.Commits{}
		for _, read := range s.reads[r.Reads] {
			commits.Add(read.Kind, read.Remote, read.Env, read.Commit)
		}
		s.commits[r.Reads] = commits
	}
	return &bridge.MinionRun{Kind: r.Kind, Result: r.Result, Fun: r.Fun, JID: r.JID, Ended: timeText(r.Ended), Commits: commits}
}

// byCommit has a group for each commit of each remote, since few minions read just the same remotes.
func (s *survey) byCommit(ids []string) []bridge.RunBy {
	groups := map[read]*bridge.RunBy{}
	for _, id := range ids {
		m := s.minions[id]
		if m == nil {
			continue
		}
		whole := s.of(m.Highstate.reads())
		for i, r := range slices.Concat(whole, s.of(m.PartialReads)) {
			if groups[r] == nil {
				groups[r] = &bridge.RunBy{Kind: r.Kind, Remote: r.Remote, Env: r.Env, Commit: r.Commit, Minions: []string{}}
			}
			if g := groups[r]; i < len(whole) {
				g.Minions = append(g.Minions, id)
			} else {
				g.Partial = append(g.Partial, id)
			}
			if m.failing() != nil {
				groups[r].Failing++
			}
		}
	}
	s.describeCommits(groups)
	order := slices.SortedFunc(maps.Keys(groups), func(a, b read) int {
		return cmp.Or(a.compare(b.place), cmp.Compare(rank(groups[a]), rank(groups[b])),
			cmp.Compare(len(groups[b].Minions), len(groups[a].Minions)), cmp.Compare(a.Commit, b.Commit))
	})
	all := []bridge.RunBy{}
	for _, r := range order {
		all = append(all, *groups[r])
	}
	return all
}

func rank(g *bridge.RunBy) int {
	return slices.Index([]bool{g.Served, g.Tried, g.Bad, true}, true)
}

func (s *survey) describeCommits(groups map[read]*bridge.RunBy) {
	byRemote := map[*revision.State][]read{}
	for r := range groups {
		if remote := remoteAt(s.rev, r.place); remote != nil {
			byRemote[remote] = append(byRemote[remote], r)
		}
	}
	for remote, reads := range byRemote {
		var ids []store.ID
		for _, r := range reads {
			ids = append(ids, idOf(r.Commit))
		}
		described, _ := remote.Mirror.Describe(ids) // the ids still tell
		for i, r := range reads {
			g := groups[r]
			g.Subject, g.Served, g.Bad = bridge.Printable(described[ids[i]].Subject), s.servedTo(s.rev, r.place) == r.Commit, remote.IsBad(r.Env, ids[i])
			for _, trial := range s.rev.Pins.AllTrials() {
				g.Tried = g.Tried || trial.Env == r.Env && trial.Serving[remote.ID].Tip.Commit == ids[i]
			}
		}
	}
}

func idOf(commit string) store.ID {
	id, _ := store.ParseID(commit) // the zero id is in no repository
	return id
}
