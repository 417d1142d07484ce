package daemon_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

func TestARunKeepsItsCommitsWhenALockIsCleared(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	site := newSite(t).besideMaster().start()
	const config = "{gitfs_remotes: [%q], ext_pillar: [[%[1]q]]}"
	m := site.connect(config, repo.Path)
	site.relay(bridge.Watch{CannotAsk: true}, config, repo.Path)
	require.Len(t, call[bridge.Locks](m, bridge.OpLock, bridge.Lock{}).Done, 1)
	repo.Commit("master", files{"f": "2"})
	require.True(t, m.update().Locked)
	find := func(caller bridge.Caller) string {
		return call[*bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f", Caller: caller}).Blob
	}
	call[[]string](m, bridge.OpEnvs, bridge.Envs{Caller: bridge.Caller{Minion: "web1", Step: bridge.StepStart}})
	running := bridge.Caller{Minion: "web1", Step: bridge.StepFiles}
	require.Equal(t, repo.Blob("1"), find(running))

	require.Len(t, call[bridge.Locks](m, bridge.OpUnlock, bridge.Lock{}).Done, 1)

	assert.Equal(t, repo.Blob("1"), find(running))
	assert.Equal(t, repo.Blob("2"), find(bridge.Caller{}))
}

func TestARemoteWithNothingToServeCannotBeLocked(t *testing.T) {
	t.Parallel()
	locks := call[bridge.Locks](serve(t, "gitfs_remotes: [/missing]"), bridge.OpLock, bridge.Lock{})

	assert.Empty(t, locks.Done)
	assert.Contains(t, locks.Errors[0], "nothing to serve")
}
