package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
)

// fleetOf has its first minion failing on a bad commit, and its last never run.
func fleetOf(count int) bridge.Fleet {
	good, bad := strings.Repeat("1", 40), strings.Repeat("2", 40)
	ran := func(result, commit string) *bridge.MinionRun {
		ended, commits := time.Now().Add(-5*time.Hour).Format(time.RFC3339), bridge.Commits{"fileserver": {"states": {"base": commit}}}
		return &bridge.MinionRun{Kind: bridge.RunHighstate, Result: result, Ended: ended, Commits: commits}
	}
	var ids []string
	minions := map[string]bridge.Minion{}
	for n := range count {
		ids = append(ids, fmt.Sprint("web", n))
		minions[ids[n]] = bridge.Minion{State: bridge.MinionCurrent, LastRun: ran(bridge.RunSucceeded, good), LastGood: ran(bridge.RunSucceeded, good)}
	}
	minions[ids[0]] = bridge.Minion{
		State: bridge.MinionFailing, LastRun: ran(bridge.RunFailed, bad), LastGood: ran(bridge.RunSucceeded, good), Trials: map[string]string{"base": "fix"},
	}
	minions[ids[count-1]] = bridge.Minion{State: bridge.MinionNever}
	return bridge.Fleet{
		Counts: map[string]int{bridge.MinionCurrent: count - 2, bridge.MinionFailing: 1, bridge.MinionNever: 1}, Minions: minions, NeverRun: ids[count-1:],
		List: new(strings.Join(ids, ",")),
		Commits: []bridge.RunBy{
			{Kind: "fileserver", Remote: "states", Env: "base", Commit: good, Subject: "Add nginx", Served: true, Minions: ids[1 : count-1]},
			{Kind: "fileserver", Remote: "states", Env: "base", Commit: bad, Subject: "Tune it", Bad: true, Minions: ids[:1], Failing: 1},
		},
		Failures: []bridge.Failure{{Minions: ids[:1], NewlyFailing: []string{"nginx: conf (file.managed)"}, HadGoodRun: true, Between: []bridge.Between{
			{Kind: "fileserver", Remote: "states", Good: good, Bad: bad, Count: 3, Commits: []bridge.Commit{{Commit: bad, Subject: "Tune it", Author: "ann"}}},
		}}},
	}
}

func TestAFleetOfThreeIsShownWhole(t *testing.T) {
	assert.Equal(t, `3 minions: 1 current, 1 failing, 1 never run.

ENV   REMOTE  KIND        COMMIT        MARKS   MINIONS  FAILING  SUBJECT    WHICH
base  states  fileserver  111111111111  served  1        0        Add nginx  web1
                          222222222222  bad     1        1        Tune it    web0

MINION  STATE    LAST RUN   RESULT     ENDED    READ     LAST GOOD HIGHSTATE  TRYING
web0    failing  highstate  failed     5 h ago  2222222  5 h ago              fix
web2    never    -          -          -        -        -                    -
web1    current  highstate  succeeded  5 h ago  1111111  5 h ago              -

Failing: web0
  newly  nginx: conf (file.managed)
  states (fileserver) went from 111111111111 to 222222222222
    222222222222  Tune it  ann
    and 2 more
`, mustRun(t, fleetOf(3), "fleet web*"))
}

func TestAFleetOfTenThousandFitsAScreenUnlessAllIsAsked(t *testing.T) {
	fleet := fleetOf(10_000)
	out := mustRun(t, fleet, "fleet web*")
	lines := strings.Split(out, "\n")
	assert.Less(t, len(lines), 50)
	for _, line := range lines {
		assert.LessOrEqual(t, len(line), 120, line)
	}
	assert.Contains(t, out, "10000 minions: 9998 current, 1 failing, 1 never run.")
	assert.Regexp(t, `TRYING\nweb0 +failing.*\nweb9999 +never`, out, "those that need a look come first")
	assert.Greater(t, strings.Count(mustRun(t, fleet, "fleet web* --all"), "\n"), 10_000)
}

func TestOnlyTheIDsAreForPasting(t *testing.T) {
	fleet := fleetOf(3)
	fleet.Warnings = []string{"the relay does not answer"}
	assert.Equal(t, "web0,web1,web2\n", mustRun(t, fleet, "fleet --behind --ids"))
}

func TestATrialSaysWhoHasItAndHowToEndIt(t *testing.T) {
	report := differenceReport{Minions: []string{"web1", "web2"}, Trials: []bridge.Trial{{
		Env: "base", Ref: "fix", Minions: []string{"web1", "web2"}, Until: time.Now().Add(4 * time.Hour).Format(time.RFC3339), Signed: signed("ann", "first wave"),
		Fileserver: map[string]bridge.TriedCommit{"states": {Commit: strings.Repeat("3", 40), Warning: "the branch is deleted"}},
	}}}
	salt := newSalt(t, report)
	out, err := salt.run("try fix -G role:web --ttl 2d")
	require.NoError(t, err)
	assert.Equal(t, `TRYING  AS    ENDS IN  MINIONS  REMOTE  KIND        COMMIT
fix     base  4 h      2        states  fileserver  333333333333

fix: on web1, web2, begun then by ann (first wave)
warning: the trial of fix keeps its last commit: the branch is deleted

2 minions are now served fix as base. No state has run. To end that, run: gitsnap untry
`, out)
	assert.Contains(t, salt.asked(), `"tgt":"role:web","tgt_type":"grain","ttl":"2d"`)
}

func TestAMissingTargetNeverStandsForEveryMinion(t *testing.T) {
	for _, line := range []string{"untry -G", `fleet ""`, `untry --env ""`, `fleet --commit ""`} {
		salt := newSalt(t, nil)
		out, err := salt.run(line)
		require.Error(t, err, line)
		assert.Contains(t, out, "is empty", line)
		assert.Empty(t, salt.asked(), line)
	}
}
