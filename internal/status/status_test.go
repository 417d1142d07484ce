package status_test

import (
	"crypto/rand"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestExplainTellsOfFailingRemotes(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	site := daemontest.NewSite(t).Start()
	m := site.Connect("gitfs_remotes: [%q]", repo.Path)
	m.Update()
	require.NoError(t, os.Rename(repo.Path, repo.Path+".away"))
	m.Update()
	args := bridge.Explain{Env: "base", Path: "a"}

	assert.Contains(t, daemontest.Call[bridge.Explanation](m, bridge.OpExplain, args).ServedBy.Failing, "still serving")

	refused := daemontest.Call[bridge.Explanation](site.Connect("gitfs_remotes: [%q, /no/such]", repo.Path), bridge.OpExplain, args)
	assert.Nil(t, refused.ServedBy)
	assert.Contains(t, refused.RefusedBy[0].Reason, "nothing to serve")
	assert.Equal(t, "it has the file, but the whole environment is refused", refused.Others[0].Reason)
}

func TestProgressCountsWhatAFirstFetchHasWritten(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 4<<20)
	_, _ = rand.Read(noise)
	server := gittest.NewRepo(t, gittest.Files{"a": string(noise)}).Serve(httptest.NewServer)
	server.Use(gittest.OnPack(gittest.HalfThen(gittest.Hang)))
	m := daemontest.Serve(t, "gitfs_remotes: ['%s']", server.URL)
	progress := func() []bridge.Progress { return daemontest.Call[[]bridge.Progress](m, bridge.OpProgress, nil) }
	assert.Empty(t, progress(), "asking starts no fetch")

	daemontest.Call[bool](m, bridge.OpPing, nil)

	gittest.Eventually(t, "a quarter of the pack", func() bool {
		busy := progress()
		return len(busy) == 1 && busy[0].URL == server.URL && busy[0].Bytes >= 1<<20
	})
}
