package fleet_test

import (
	"crypto/rand"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
)

type site struct{ *daemontest.Fleet }

func newSite(t *testing.T) site {
	return site{daemontest.NewFleet(daemontest.NewSite(t).BesideMaster(), "compile_events: true").WithRelay()}
}

func (s site) runs(minion, kind string, failing ...string) {
	_, end := s.Run(minion, rand.Text(), kind)
	end(bridge.Result{HasFailed: len(failing) > 0, Failing: failing})
}

func (s site) ask(ask bridge.AskFleet) bridge.Fleet {
	ask.Minions = []string{"web1", "web2", "web3"}
	return daemontest.Call[bridge.Fleet](s.Master, bridge.OpFleet, ask)
}

func (s site) states() (states []string) {
	minions := s.ask(bridge.AskFleet{HasTarget: true}).Minions
	return []string{minions["web1"].State, minions["web2"].State, minions["web3"].State}
}

func TestTheRecordTellsWhoGotABadPushAndWhoHasTheFix(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	good := s.States.Head()
	s.runs("web1", bridge.RunHighstate)
	s.runs("web2", bridge.RunHighstate)
	s.runs("deleted", bridge.RunHighstate)
	assert.Equal(t, []string{"current", "current", "never"}, s.states())

	harmless := s.States.Commit("master", map[string]string{"other": ""})
	bad := s.Push("s2")
	s.runs("web1", bridge.RunHighstate, "nginx")
	s.runs("web3", bridge.RunTest, "nginx")
	s.runs("web3", "")
	s.Restart()
	s.WithRelay()
	assert.Equal(t, []string{"failing", "behind", "never"}, s.states())
	all := s.ask(bridge.AskFleet{})
	assert.Nil(t, all.Minions)
	assert.Equal(t, []string{"web3"}, all.NeverRun)
	assert.Equal(t, []bridge.RunBy{
		{Kind: "fileserver", Remote: s.States.Path, Env: "base", Commit: bad, Subject: "master", Served: true, Minions: []string{"web1"}, Failing: 1},
		{Kind: "fileserver", Remote: s.States.Path, Env: "base", Commit: good, Subject: "master", Minions: []string{"web2"}},
	}, all.Commits[:2])
	assert.Equal(t, []bridge.Failure{{Minions: []string{"web1"}, NewlyFailing: []string{"nginx"}, HadGoodRun: true, Between: []bridge.Between{{
		Kind: "fileserver", Remote: s.States.Path, Env: "base", Good: good, Bad: bad, Count: 2,
		Commits: []bridge.Commit{{Commit: bad, Subject: "master", Author: "test"}, {Commit: harmless, Subject: "master", Author: "test"}},
	}}}}, all.Failures)
	assert.Equal(t, "web2", *s.ask(bridge.AskFleet{Behind: true}).List)
	assert.Equal(t, "web1", *s.ask(bridge.AskFleet{Failed: true}).List)

	first := s.ask(bridge.AskFleet{HasTarget: true, Glob: "web[!1]", Rows: 1})
	assert.Equal(t, "web2,web3", *first.List)
	assert.Equal(t, []string{"web2"}, slices.Collect(maps.Keys(first.Minions)))
	assert.Contains(t, s.Failure(bridge.OpFleet, bridge.AskFleet{Minions: []string{"web1"}, Glob: "db*"}), "no accepted minion matches")

	_, end := s.Run("web2", "partial", bridge.RunPartial)
	assert.Equal(t, "web1,web2", *s.ask(bridge.AskFleet{Commits: []string{bad[:7]}}).List, "its run has not even ended")
	end(bridge.Result{})
	s.Rollback()
	s.runs("web2", bridge.RunPartial)
	assert.Equal(t, []string{"failing", "behind", "never"}, s.states(), "what the first partial run did is still there")

	daemontest.Branch(s.States, "fix", "s3")
	s.Try("fix", "web1")
	s.runs("web1", bridge.RunHighstate)
	s.runs("web2", bridge.RunHighstate)
	assert.Equal(t, []string{"current", "current", "never"}, s.states())
	daemontest.Call[daemontest.PinReport](s.Master, bridge.OpUntry, bridge.Untry{})
	assert.Equal(t, []string{"behind", "current", "never"}, s.states())
	assert.Equal(t, "web1,web2", *s.ask(bridge.AskFleet{Commits: []string{bad}}).List)
	unknown := s.ask(bridge.AskFleet{Commits: []string{harmless}})
	assert.Empty(t, *unknown.List)
	assert.Contains(t, unknown.Warnings[0], "no minion has run commit")
	assert.Contains(t, s.Failure(bridge.OpFleet, bridge.AskFleet{Minions: []string{}, Env: "typo"}), "there is no environment")
}

func TestAFailureKeepsItsFirstBadRunAndItsNewestStates(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	failure := func() bridge.Failure {
		failures := s.ask(bridge.AskFleet{}).Failures
		require.Len(t, failures, 1)
		return failures[0]
	}
	s.runs("web1", bridge.RunHighstate)
	first := s.Push("p2")
	s.runs("web1", bridge.RunHighstate, "a")
	s.Push("s2")
	s.runs("web1", bridge.RunHighstate, "b", "a")
	s.runs("web1", bridge.RunHighstate, "b", "a")
	s.runs("web1", bridge.RunPartial)
	assert.Equal(t, [][]string{{"b"}, {"a"}}, [][]string{failure().NewlyFailing, failure().StillFailing})
	require.Len(t, failure().Between, 1)
	assert.Equal(t, first, failure().Between[0].Bad)

	s.runs("web1", bridge.RunHighstate)
	s.runs("web1", bridge.RunPartial, "c")
	assert.Equal(t, []string{"c"}, failure().NewlyFailing)
	assert.Empty(t, failure().Between)
	s.runs("web1", bridge.RunPartial)
	assert.Equal(t, "current", s.states()[0])
}

func TestTheTopFileOfAnotherBranchIsNoRunOfIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	branch := s.States.Commit("dev", map[string]string{"top.sls": "", "f": ""})
	s.UpdateAll()
	for minion, path := range map[string]string{"web1": "top.sls", "web2": "f"} {
		_, end := s.Run(minion, "1", bridge.RunHighstate)
		daemontest.Call[*bridge.File](s.Master, bridge.OpFind, bridge.Find{Env: "dev", Path: path, Caller: bridge.Caller{Minion: minion, Step: bridge.StepFiles}})
		end(bridge.Result{})
	}
	s.States.Commit("dev", map[string]string{"f": "2"})
	s.UpdateAll()

	assert.Equal(t, []string{"current", "behind", "never"}, s.states())
	assert.Equal(t, "web2", *s.ask(bridge.AskFleet{Commits: []string{branch}}).List)
	assert.Equal(t, "web2", *s.ask(bridge.AskFleet{Env: "dev"}).List)
	assert.Equal(t, 2, s.ask(bridge.AskFleet{Env: "base"}).Counts["current"])
}
