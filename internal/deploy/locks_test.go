package deploy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestARunKeepsItsCommitsWhenALockIsCleared(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "1"})
	site := daemontest.NewSite(t).BesideMaster().Start()
	const config = "{gitfs_remotes: [%q], ext_pillar: [[%[1]q]]}"
	m := site.Connect(config, repo.Path)
	site.Relay(bridge.Watch{CannotAsk: true}, config, repo.Path)
	require.Len(t, daemontest.Call[bridge.Locks](m, bridge.OpLock, bridge.Lock{}).Done, 1)
	repo.Commit("master", gittest.Files{"f": "2"})
	require.True(t, m.Update().Locked)
	find := func(caller bridge.Caller) string {
		return daemontest.Call[*bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f", Caller: caller}).Blob
	}
	daemontest.Call[[]string](m, bridge.OpEnvs, bridge.Envs{Caller: bridge.Caller{Minion: "web1", Step: bridge.StepStart}})
	running := bridge.Caller{Minion: "web1", Step: bridge.StepFiles}
	require.Equal(t, repo.Blob("1"), find(running))

	require.Len(t, daemontest.Call[bridge.Locks](m, bridge.OpUnlock, bridge.Lock{}).Done, 1)

	assert.Equal(t, repo.Blob("1"), find(running))
	assert.Equal(t, repo.Blob("2"), find(bridge.Caller{}))
}

func TestARemoteWithNothingToServeCannotBeLocked(t *testing.T) {
	t.Parallel()
	locks := daemontest.Call[bridge.Locks](daemontest.Serve(t, "gitfs_remotes: [/missing]"), bridge.OpLock, bridge.Lock{})

	assert.Empty(t, locks.Done)
	assert.Contains(t, locks.Errors[0], "nothing to serve")
}
