package deploy_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

// timeline returns the updates and commits of base's states, newest first.
func timeline(m *daemontest.Master) (lines []string) {
	report := daemontest.Call[bridge.Report[bridge.Timeline]](m, bridge.OpHistory, bridge.History{Env: "base"})
	for _, period := range daemontest.Only(m.T, report.Fileserver)["base"] {
		lines = append(lines, fmt.Sprint(period.Update, " ", period.Ref, " ", period.Commit))
	}
	return lines
}

func diff(m *daemontest.Master, args bridge.Diff) string {
	m.T.Helper()
	d := daemontest.Only(m.T, daemontest.Call[bridge.Report[bridge.Difference]](m, bridge.OpDiff, args).Fileserver)
	return fmt.Sprint(d.Added, d.Removed, d.Modified)
}

func TestHistoryListsWhatWasServedUpToItsLength(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "gitsnap_history: 2")
	first, second := f.States.Head(), f.Push("s2")
	f.Push("p2")
	f.States.Commit("master", gittest.Files{"f": "never served"})
	third := f.Push("s3")
	assert.Equal(t, []string{"3 master " + third, "1 master " + second, "0 master " + first}, timeline(f.Master))

	f.Rollback()
	f.Restart()

	assert.Equal(t, []string{"4 master " + second, "3 master " + third, "1 master " + second}, timeline(f.Master))
	assert.Contains(t, f.Failure(bridge.OpRollback, bridge.Rollback{Env: "base", To: new(int64(0))}), "does not go back that far")
}

func TestPurgeRemovesASecretThatWasForcePushedAway(t *testing.T) {
	t.Parallel()
	const secret = "password: hunter2"
	f := daemontest.NewFleet(daemontest.CollectingSite(t), "")
	leak := f.Pillar.Commit("master", gittest.Files{"f": secret})
	f.UpdateAll()
	require.Equal(t, "s1 "+secret, f.Serves())
	f.Pin()
	f.Pillar.ForcePush("master", gittest.Files{"f": "p2"})

	assert.Contains(t, fmt.Sprint(daemontest.Call[bridge.Purged](f.Master, bridge.OpPurgeHistory, nil).Held), `environment "base" is pinned`)
	assert.Equal(t, "s1 "+secret, f.Serves())
	f.Unpin()
	require.True(t, f.Site.HasInCache(f.Pillar, secret))

	assert.Equal(t, bridge.Purged{Dropped: 1}, daemontest.Call[bridge.Purged](f.Master, bridge.OpPurgeHistory, nil))

	gittest.Eventually(t, "the secret to go", func() bool { return !f.Site.HasInCache(f.Pillar, secret) })
	assert.Contains(t, f.Failure(bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{leak}}), "has a commit")
	assert.Equal(t, "s1 p2", f.Serves())
}

func TestDiffListsPathsAsMinionsSeeThem(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"salt/same": "", "salt/d/changed": "1", "salt/gone": "", "README": "1"})
	m := daemontest.Serve(t, "gitfs_remotes: [%q: [root: salt, mountpoint: 'salt://m']]", repo.Path)
	m.Update()
	first := repo.Head()
	repo.ForcePush("master", gittest.Files{"salt/same": "", "salt/d/changed": "2", "salt/new": "", "README": "2"})
	repo.Commit("dev", gittest.Files{"salt/same": ""})
	m.Update()

	const want = "[m/new] [m/gone] [m/d/changed]"
	assert.Equal(t, want, diff(m, bridge.Diff{Old: "base"}))
	assert.Equal(t, want, diff(m, bridge.Diff{Old: first[:7], New: repo.Head()}))
	assert.Equal(t, want, diff(m, bridge.Diff{Old: first, New: "base"}))
	assert.Equal(t, "[] [m/d/changed m/new] []", diff(m, bridge.Diff{Old: "base", New: "dev"}))
	assert.Contains(t, m.Failure(bridge.OpDiff, bridge.Diff{Old: "base", New: "prod"}), "neither an environment nor a commit id")
}
