package bridge

import "slices"

// AskFleet narrows down what is told of the fleet. A minion must meet all that is given.
type AskFleet struct {
	// Minions are the accepted ones that the target matches. If it is nil, the relay is asked for all.
	Minions   []string `msgpack:"minions"`
	HasTarget bool     `msgpack:"has_target,omitempty"`
	// Glob is a target that needs no Salt to match it.
	Glob string `msgpack:"glob,omitempty"`
	Env  string `msgpack:"env,omitempty"`
	// Commits holds ids or their prefixes, of which a minion must have run one.
	Commits []string `msgpack:"commits,omitempty"`
	Behind  bool     `msgpack:"behind,omitempty"`
	Failed  bool     `msgpack:"failed,omitempty"`
	// Rows, if set, is how many of Fleet.Minions are wanted: the first in the order of ByNeed, and then of their ids.
	Rows int `msgpack:"rows,omitempty"`
}

// The values of Minion.State.
const (
	MinionCurrent = "current"
	MinionBehind  = "behind"
	MinionFailing = "failing"
	// MinionUnknown is for one whose last highstate had the commits that it is served, and did not return.
	MinionUnknown = "unknown"
	MinionNever   = "never"
)

// MinionStates lists them.
var MinionStates = []string{MinionCurrent, MinionBehind, MinionFailing, MinionUnknown, MinionNever}

// ByNeed orders them by how much they need a look.
func ByNeed(a, b string) int {
	order := []string{MinionFailing, MinionUnknown, MinionBehind, MinionNever, MinionCurrent}
	return slices.Index(order, a) - slices.Index(order, b)
}

// The values of Job.Applies and MinionRun.Kind.
const (
	RunHighstate = "highstate"
	RunPartial   = "partial"
	RunTest      = "test"
)

// The values of MinionRun.Result.
const (
	RunSucceeded = "succeeded"
	RunFailed    = "failed"
	RunUnknown   = "unknown"
)

// Result is all that is kept of what a state job has returned.
type Result struct {
	HasFailed bool `msgpack:"failed"`
	// IsTest is set if a state has only said what it would do.
	IsTest bool `msgpack:"test"`
	// Failing names the states that failed by themselves, or the SLS files that did not compile.
	Failing []string `msgpack:"failing"`
}

// Fleet says what the minions have run.
type Fleet struct {
	// Counts is keyed by MinionStates.
	Counts   map[string]int `msgpack:"counts"`
	Commits  []RunBy        `msgpack:"commits"`
	Failures []Failure      `msgpack:"failures,omitempty"`
	NeverRun []string       `msgpack:"never_run,omitempty"`
	// Minions and List are set if the question was narrowed down. List has the ids as salt -L takes them.
	Minions map[string]Minion `msgpack:"minions,omitempty"`
	List    *string           `msgpack:"list,omitempty"`
	// Since is when the record began, and CommitsSince from when it knows every commit that was run. Both are in RFC 3339.
	Since        string   `msgpack:"since,omitempty"`
	CommitsSince string   `msgpack:"commits_since,omitempty"`
	Warnings     []string `msgpack:"warnings,omitempty"`
	Retcode      int      `msgpack:"retcode"`
}

// RunBy is a commit, and the minions that are on it.
type RunBy struct {
	Kind    string `msgpack:"kind"`
	Remote  string `msgpack:"remote"`
	Env     string `msgpack:"env"`
	Commit  string `msgpack:"commit"`
	Subject string `msgpack:"subject,omitempty"`
	// Served says that the environment has it now, and Tried that a trial has.
	Served bool `msgpack:"served,omitempty"`
	Tried  bool `msgpack:"tried,omitempty"`
	Bad    bool `msgpack:"bad,omitempty"`
	// Minions had it in their last highstate, and Partial only in a later partial run. Failing counts among both.
	Minions []string `msgpack:"minions"`
	Partial []string `msgpack:"partial,omitempty"`
	Failing int      `msgpack:"failing"`
}

// Minion is what one has run.
type Minion struct {
	State string `msgpack:"state"`
	// Behind may be set for one that is failing too.
	Behind bool `msgpack:"behind"`
	// Trials has the ref that it is trying, by environment.
	Trials   map[string]string `msgpack:"trials,omitempty"`
	Running  bool              `msgpack:"running,omitempty"`
	LastRun  *MinionRun        `msgpack:"last_run"`
	LastGood *MinionRun        `msgpack:"last_good_highstate"`
	// NewlyFailing is as in its Failure.
	NewlyFailing []string `msgpack:"newly_failing,omitempty"`
}

// MinionRun is a run that has ended.
type MinionRun struct {
	Kind   string `msgpack:"kind"`
	Result string `msgpack:"result"`
	Fun    string `msgpack:"fun,omitempty"`
	JID    string `msgpack:"jid,omitempty"`
	Ended  string `msgpack:"ended"` // RFC 3339
	// Commits is keyed by "fileserver" or "pillar", by remote and by environment.
	Commits Commits `msgpack:"commits"`
}

// Failure is what some minions fail with, and since which commits.
type Failure struct {
	Minions []string `msgpack:"minions"`
	// NewlyFailing are the states that began to fail last, and StillFailing those that did before.
	NewlyFailing []string `msgpack:"newly_failing"`
	StillFailing []string `msgpack:"still_failing,omitempty"`
	// HadGoodRun is false if there is no good highstate to compare with.
	HadGoodRun bool      `msgpack:"had_good_run"`
	Between    []Between `msgpack:"between"`
}

// Between is how one remote has moved from a minion's last good highstate to its first bad run.
type Between struct {
	Kind   string `msgpack:"kind"`
	Remote string `msgpack:"remote"`
	Env    string `msgpack:"env"`
	// Good is empty if that highstate read nothing from the remote.
	Good string `msgpack:"good,omitempty"`
	Bad  string `msgpack:"bad"`
	// Commits has the newest of the Count that Bad has and Good lacks.
	Commits []Commit `msgpack:"commits"`
	Count   int      `msgpack:"count"`
}

// Commit describes one.
type Commit struct {
	Commit  string `msgpack:"commit"`
	Subject string `msgpack:"subject,omitempty"`
	Author  string `msgpack:"author,omitempty"`
}
