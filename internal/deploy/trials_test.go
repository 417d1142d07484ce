package deploy_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func untry(m *daemontest.Master, minions ...string) daemontest.PinReport {
	return daemontest.Call[daemontest.PinReport](m, bridge.OpUntry, bridge.Untry{Minions: minions})
}

func TestATrialIsAStagedRollout(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	f.Pin()
	f.Push("p2")
	generation, fix := f.Report().Generation, daemontest.Branch(f.States, "fix", "s-fix")

	report := f.Try("fix", "web1")
	assert.Equal(t, fix, daemontest.Only(t, report.Fileserver).New)
	assert.Empty(t, report.Pillar)
	assert.NotEqual(t, generation, report.Generation)
	assert.Equal(t, []string{"s-fix p1", "s1 p1", "s1 p1"}, []string{f.On("web1"), f.On("web2"), f.Serves()})
	assert.Equal(t, "s1 p1", f.Gets(bridge.Caller{Minion: "web1", PillarOf: "web2"}), "a template has asked for another minion's pillar")

	daemontest.Branch(f.States, "fix", "s-fix2")
	daemontest.Branch(f.Pillar, "fix", "p-fix")
	f.UpdateAll()
	assert.Equal(t, "s-fix2 p-fix", f.On("web1"))

	trials := f.Try("origin/fix", "web2", "web1", "web2").Trials
	require.Len(t, trials, 1)
	assert.Equal(t, []string{"web1", "web2"}, trials[0].Minions)
	f.Wipe()
	assert.Equal(t, []string{"s-fix2 p-fix", "s1 p1"}, []string{f.On("web2"), f.On("web3")})

	f.States.Git("branch", "-m", "fix", "merged")
	assert.Contains(t, f.UpdateAll().Warnings[0], `it no longer has "origin/fix"`)
	assert.Equal(t, "s-fix2 p-fix", f.On("web1"))

	assert.Equal(t, []string{"web2"}, untry(f.Master, "web2", "web3").Minions)
	assert.Contains(t, f.Unpin().Warnings[0], `web1 will still get "origin/fix"`)
	assert.Equal(t, []string{"s-fix2 p-fix", "s1 p2"}, []string{f.On("web1"), f.On("web2")})
	untry(f.Master)
	assert.Equal(t, "s1 p2", f.On("web1"))
	assert.NotEmpty(t, untry(f.Master).Warnings)
}

func TestATrialOfATagOrACommitEndsInTime(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	old := daemontest.Branch(f.States, "fix", "s-old")
	f.States.Git("tag", "v1", daemontest.Branch(f.States, "fix", "s-tagged"))
	f.Try(strings.ToUpper(old[:8]), "web1")
	f.Try("v1", "web2")
	daemontest.Call[daemontest.PinReport](f.Master, bridge.OpTry, bridge.Try{Ref: "fix", Env: "base", Minions: []string{"web3"}, TTL: "1"})
	daemontest.Branch(f.States, "fix", "s-later")
	f.Restart()
	f.UpdateAll()

	gittest.Eventually(t, "the expiry", func() bool { return f.On("web3") == "s1 p1" })
	assert.Equal(t, []string{"s-old p1", "s-tagged p1"}, []string{f.On("web1"), f.On("web2")})
	assert.Equal(t, old, f.Report().Trials[0].Ref)

	for want, args := range map[string]bridge.Try{
		"has such a branch or tag": {Ref: "typo", Env: "base"},
		"has a commit abcdef":      {Ref: "abcdef", Env: "base"},
		"there is no environment":  {Ref: "fix", Env: "prod"},
		"from 1s to 90d":           {Ref: "fix", Env: "base", TTL: "91d"},
		`ttl is "-1"`:              {Ref: "fix", Env: "base", TTL: "-1"},
		"no remote is named":       {Ref: "fix", Env: "base", Names: []string{"typo"}},
	} {
		args.Minions = []string{"web1"}
		assert.Contains(t, f.Failure(bridge.OpTry, args), want)
	}
	assert.Equal(t, "s-old p1", f.On("web1"))
}

func TestARollbackEndsTheTrialsOfACommitThatItMarksBad(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	daemontest.Branch(f.States, "other", "s-other")
	f.Try("other", "web2")
	bad := f.Push("s2")
	f.Try("master", "web1")

	report := f.Rollback()

	assert.Equal(t, []string{"web1"}, report.Minions)
	assert.Equal(t, []string{"s1 p1", "s-other p1"}, []string{f.On("web1"), f.On("web2")})
	assert.Contains(t, f.Failure(bridge.OpTry, bridge.Try{Ref: bad, Env: "base", Minions: []string{"web1"}}), "is bad")
	f.States.Git("branch", "-f", "other", bad)
	assert.Contains(t, f.UpdateAll().Warnings[0], "is bad")
	assert.Equal(t, "s-other p1", f.On("web2"))

	f.Push("s3")
	f.Try("master", "web1")
	assert.Equal(t, []string{"s3 p1", "s1 p1"}, []string{f.On("web1"), f.Serves()})
}

// Neither entry would serve the branch by itself, so nothing else has it checked.
func TestATrialTakesThePlaceOfTheNearestBranchAndPassesItsChecks(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "s1"})
	repo.Commit("pillar", gittest.Files{"f": "p1"})
	branchPillar := func(branch, version string) {
		repo.Git("branch", "-f", branch, "pillar")
		repo.Commit(branch, gittest.Files{"f": version})
	}
	m := daemontest.Serve(t, "gitsnap_validate: 'grep -qv broken f'\ngitfs_saltenv_whitelist: [base]\ngitfs_remotes: [%[1]q]\n"+
		"ext_pillar: [['pillar %[1]s': [env: base, name: data]]]\ngit_pillar_update_interval: 1\ngitfs_update_interval: 3600", repo.Path)
	daemontest.Branch(repo, "states-fix", "s-fix")
	branchPillar("pillar-fix", "p-fix")
	branchPillar("refused", "broken")
	repo.Commit("unrelated", gittest.Files{"f": "u"})

	m.Try("states-fix", "web1")
	m.Try("pillar-fix", "web2")
	assert.Equal(t, []string{"s-fix p1", "s1 p-fix"}, []string{m.On("web1"), m.On("web2")})
	try := bridge.Try{Ref: "refused", Env: "base", Minions: []string{"web3"}}
	assert.Contains(t, m.Failure(bridge.OpTry, try), "validate failed")
	try.Ref = "unrelated"
	assert.Contains(t, m.Failure(bridge.OpTry, try), "could be meant for any of")
	try.Names = []string{"data"}
	daemontest.Call[daemontest.PinReport](m, bridge.OpTry, try)
	assert.Equal(t, "s1 u", m.On("web3"))

	repo.Commit("pillar-fix", gittest.Files{"f": "broken"})
	gittest.Eventually(t, "a poll", func() bool { return m.Report().Trials[1].Pillar["data"].Warning != "" })
	assert.Equal(t, "s1 p-fix", m.On("web2"))
	repo.Commit("pillar-fix", gittest.Files{"f": "p-mended"})
	gittest.Eventually(t, "a poll", func() bool { return m.On("web2") == "s1 p-mended" })
	assert.Empty(t, m.Report().Trials[1].Pillar["data"].Warning)
}

func TestATrialNeedsASignature(t *testing.T) {
	t.Parallel()
	repo, key := gittest.SignedRepo(t)
	m := daemontest.Serve(t, daemontest.Allowing, repo.Path, gittest.Allow(t, key))
	daemontest.Branch(repo, "fix", "2")
	assert.Contains(t, m.Failure(bridge.OpTry, bridge.Try{Ref: "fix", Env: "base", Minions: []string{"web1"}}), "it is not signed")
	repo.Sign(key, "fix")
	m.Try("fix", "web1")
	daemontest.Branch(repo, "fix", "3")
	assert.Contains(t, m.UpdateAll().Warnings[0], "it is not signed")
}

func TestATrialIsNotLostWithItsEntrysURL(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	daemontest.Branch(f.States, "fix", "s-fix")
	f.Try("fix", "web1")
	moved, another := f.States.Path+".moved", gittest.NewRepo(t, gittest.Files{"f": "another"})
	require.NoError(t, os.Rename(f.States.Path, moved))

	f.States = another
	f.Restart()
	find := bridge.Find{Env: "base", Path: "f", Caller: bridge.Caller{Minion: "web1"}}
	assert.Contains(t, f.Failure(bridge.OpFind, find), "which the config no longer has")
	assert.Equal(t, 1, f.Report().Retcode)

	f.States.Path = moved
	f.Restart()
	assert.Equal(t, "s-fix p1", f.On("web1"))
}
