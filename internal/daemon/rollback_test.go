package daemon_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

var unpinBase = bridge.Unpin{Env: "base"}

func TestUnpinFetchesTheFixAndNeverServesTheBadCommit(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	bad := f.push("s2", "p2")
	f.rollback()

	f.states.Commit("master", files{"f": "s3"})
	refusal := f.failure(bridge.OpUnpin, unpinBase)
	assert.Contains(t, refusal, f.pillar.Path+" is still at the bad commit "+bad[:7])
	assert.NotContains(t, refusal, f.states.Path)
	assert.Equal(t, "s1 p1", f.serves())
	assert.Equal(t, bridge.Held, f.update().Result)

	f.pillar.Commit("master", files{"f": "p3"})
	assert.Empty(t, f.unpin().Pins)
	assert.Equal(t, "s3 p3", f.serves())
}

func TestForceClearsTheMarkOfAnInnocentCommit(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	innocent := f.push("s2")
	f.rollback()
	assert.Contains(t, f.failure(bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{innocent}}), "is bad")

	call[pinReport](f.master, bridge.OpUnpin, bridge.Unpin{Env: "base", Force: true})
	assert.Equal(t, "s2 p1", f.serves())
	f.push("s3")
	f.rollback()
	assert.Equal(t, "s2 p1", f.serves())
}

func TestAnOrchestrationsPinAndUnpinLeaveARollback(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	first := head(f.states)
	f.push("s2")
	f.push("s3")
	f.rollback()
	f.push("s4")

	f.pin()
	assert.NotNil(t, f.report().Pins["base"].AlsoPinned)
	for range 2 {
		report := call[pinReport](f.master, bridge.OpUnpin, bridge.Unpin{Env: "base", Request: "tried twice"})
		assert.Contains(t, fmt.Sprint(report.Warnings), "stays rolled back")
		require.Equal(t, "s2 p1", f.serves())
	}

	f.pin(first)
	assert.Equal(t, bridge.ByPin, f.report().Pins["base"].By)
	assert.Equal(t, "s1 p1", f.serves())
	f.unpin()
	assert.Equal(t, "s4 p1", f.serves())
}

func TestALaterRollbackSkipsBadCommits(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	f.push("s2")
	f.push("s-bad")
	f.rollback()
	f.push("s4")
	f.unpin()
	f.push("s5")

	for _, want := range []string{"s4 p1", "s2 p1", "s1 p1"} {
		f.rollback()
		require.Equal(t, want, f.serves())
	}
}

func TestABranchThatReturnsToABadCommitKeepsItsLastGoodOne(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	bad := f.push("s2")
	f.rollback()
	f.push("s3")
	f.unpin()

	f.states.Git("update-ref", "refs/heads/master", bad)
	assert.Contains(t, f.update().Error, "commit "+bad[:7]+" is bad")
	assert.Equal(t, "s3 p1", f.serves())
	_, errors := f.deploy(bridge.Update{Commit: bad, Env: "base"})
	assert.Contains(t, errors, "marked it as bad")

	f.wipe()
	assert.Contains(t, f.refusal("base"), "is bad")
	assert.Equal(t, []string{"base"}, f.status().Refuses)
	call[pinReport](f.master, bridge.OpUnpin, bridge.Unpin{Env: "base", Force: true})
	assert.Equal(t, "s2 p1", f.serves())
}

func TestAnAimedRollbackLeavesOtherRemotesAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	good, bad := head(f.pillar), f.push("p2")
	f.push("s2")
	aimed := bridge.Rollback{Env: "base", Names: []string{f.pillar.Path}, Test: true}

	preview := call[pinReport](f.master, bridge.OpRollback, aimed)
	subject := f.pillar.Git("log", "-1", "--format=%s", bad)
	require.NotEmpty(t, subject)
	assert.Equal(t, bridge.Difference{
		Change: bridge.Change{Old: bad, New: good}, OldSubject: subject, NewSubject: f.pillar.Git("log", "-1", "--format=%s", good), Modified: []string{"f"},
	}, only(t, preview.Pillar))
	assert.Empty(t, preview.Fileserver)
	assert.Empty(t, f.report().Pins)
	assert.Equal(t, "s2 p2", f.serves())

	aimed.Test = false
	assert.Empty(t, call[pinReport](f.master, bridge.OpRollback, aimed).Pins["base"].NotHeld)
	assert.Equal(t, "s2 p1", f.serves())
	f.push("s3", "p3")
	assert.Equal(t, "s3 p1", f.serves())
	f.rollback()
	assert.Equal(t, "s2 p1", f.serves())
}

// borrowing has prod and dev on master by fallback, except that prod has states of its own.
func borrowing(t *testing.T) (f *fleet, serves func(env string) string) {
	f = &fleet{site: newSite(t).start(), states: gittest.NewRepo(t, files{"f": "s1"}), pillar: gittest.NewRepo(t, files{"f": "p1"})}
	f.options = "gitfs_fallback: master\ngit_pillar_fallback: master"
	f.states.Commit("prod", files{"f": "own1"})
	f.pillar.Commit("dev", files{"f": "own1"})
	f.states.Commit("qa", files{"f": "own1"})
	f.connect()
	f.updateAll()
	return f, func(env string) string {
		return f.read(env, "f") + " " + content(t, call[[]bridge.Render](f.master, bridge.OpPillar, bridge.Pillar{PillarEnv: env})[0].Roots[0].Path, "f")
	}
}

func TestEnvironmentsThatBorrowARolledBackRefFollowIt(t *testing.T) {
	t.Parallel()
	f, serves := borrowing(t)
	f.push("s2", "p2")
	call[pinReport](f.master, bridge.OpPin, bridge.PinArgs{Env: "qa"})

	report := f.rollback()

	assert.Equal(t, []string{"dev", "prod"}, report.Pins["base"].Followers)
	assert.Contains(t, fmt.Sprint(report.Warnings), "is still served to qa")
	f.states.Commit("prod", files{"f": "own2"})
	f.push("s3", "p3")
	for env, want := range map[string]string{"prod": "own2 p1", "dev": "s1 own1", "unlisted": "s1 p1", "qa": "own1 p2"} {
		assert.Equal(t, want, serves(env), env)
	}
	assert.Equal(t, "s1", f.read("master", "f"))
	f.unpin()
	assert.Equal(t, "own2 p3", serves("prod"))
	call[pinReport](f.master, bridge.OpRollback, bridge.Rollback{Env: "prod", Names: []string{f.pillar.Path}})
	assert.Equal(t, "own2 p1", serves("prod"), "what is bad for the lender is skipped")
	assert.Equal(t, "s3 p3", serves("base"), "a borrower never moves the lender")
}

func TestEachChangeIsLoggedWithWhoAndWhy(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t).besideMaster(), "")
	good, bad := head(f.states), f.push("s2")
	actor := bridge.Actor{Who: "ann", Reason: "it broke\nDNS"}

	pinned := call[pinReport](f.master, bridge.OpRollback, bridge.Rollback{Env: "base", Actor: actor}).Pins["base"]
	call[bridge.Locks](f.master, bridge.OpLock, bridge.Lock{Actor: actor})

	assert.Equal(t, bridge.Actor{Who: "ann", Reason: "it broke DNS"}, pinned.Actor)
	assert.Equal(t, "it broke DNS", f.status().LockReason)
	line := `WARN deployed fileserver ` + f.states.Path + `: ref "master" from %s to %s, in base`
	assert.Equal(t, []string{fmt.Sprintf(line, good, bad), fmt.Sprintf(line, bad, good)}, f.logged("deployed"))
	assert.Len(t, f.logged(`by a rollback (ann: "it broke DNS")`), 1)
	events := map[string]map[string]any{}
	for _, event := range f.watch().Events {
		events[event.Tag] = event.Data
	}
	assert.Equal(t, map[string]any{"saltenv": "base", "by": "rollback", "who": "ann", "reason": "it broke DNS", "since": pinned.Since}, events["pinned"])
	assert.Equal(t, "ann", events["locked"]["who"])
	periods := only(t, call[bridge.Report[bridge.Timeline]](f.master, bridge.OpHistory, bridge.History{}).Fileserver)["base"]
	assert.Equal(t, [][2]bool{{true, false}, {false, true}}, [][2]bool{{periods[0].Pinned, periods[0].Bad}, {periods[1].Pinned, periods[1].Bad}})
	assert.Equal(t, f.states.Git("log", "-1", "--format=%an", bad), periods[1].Author)

	actor.Reason = strings.Repeat("x", 501)
	assert.Contains(t, f.failure(bridge.OpPin, bridge.PinArgs{Env: "base", Actor: actor}), "more than 500 characters")
}
