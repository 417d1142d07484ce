package daemon_test

import (
	"crypto/rand"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

func TestProgressCountsWhatAFirstFetchHasWritten(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 4<<20)
	_, _ = rand.Read(noise)
	server := gittest.NewRepo(t, gittest.Files{"a": string(noise)}).Serve(httptest.NewServer)
	server.Use(gittest.OnPack(gittest.HalfThen(gittest.Hang)))
	m := serve(t, "gitfs_remotes: ['%s']", server.URL)
	progress := func() []bridge.Progress { return call[[]bridge.Progress](m, bridge.OpProgress, nil) }
	assert.Empty(t, progress(), "asking starts no fetch")

	call[bool](m, bridge.OpPing, nil)

	gittest.Eventually(t, "a quarter of the pack", func() bool {
		busy := progress()
		return len(busy) == 1 && busy[0].URL == server.URL && busy[0].Bytes >= 1<<20
	})
}
