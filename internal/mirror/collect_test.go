package mirror_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// TestMain lets the test binary stand in for gitsnap as a worker.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == worker.Verb {
		worker.Serve()
	} else {
		m.Run()
	}
}

func TestALargeStoreIsNotWalkedAtEachCollection(t *testing.T) {
	content := gittest.Files{}
	for i := range 10_000 {
		content[fmt.Sprintf("%d/%d", i/100, i)] = fmt.Sprint(i)
	}
	repo := gittest.NewRepo(t, content)
	dir, err := os.MkdirTemp("/tmp", "gitsnap") // t.TempDir is too long for a worker's socket
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	registry := mirror.NewRegistry(mirror.Options{
		StoresDir: filepath.Join(dir, "stores"), SocketDir: dir, Log: slog.New(slog.DiscardHandler),
		OwnsCache: func() bool { return true }, OnChange: func() {}, Observe: func(*mirror.Mirror, time.Duration, error) {},
		Holds:      func(string, string) ([]*store.Manifest, []store.ID) { return nil, nil },
		Remembered: func(string) *store.Manifest { return store.Holding(nil) }, IsPinned: func(string) bool { return false },
	})
	defer registry.Close()
	m, err := registry.Acquire(config.Parse(gittest.Options(t, "gitfs_remotes: [%q]", repo.Path)).Remotes()[0])
	require.NoError(t, err)

	const pushes = 12
	walks := 0
	for push := range pushes {
		repo.Commit("master", gittest.Files{"f": fmt.Sprint(push)})
		require.NoError(t, m.Update().Wait())
		_, err := m.Objects.Tree(m.Manifest().Refs["refs/heads/master"].Tree)
		require.NoError(t, err)
		require.NoError(t, registry.Collect(mirror.Retention{}))
		extracted, err := m.Objects.Extracted()
		require.NoError(t, err)
		if push > 0 && len(extracted) == 1 {
			walks++
		}
	}

	assert.Positive(t, walks, "the files of old commits still go")
	assert.LessOrEqual(t, walks, pushes/4)
}
