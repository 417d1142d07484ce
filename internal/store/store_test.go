package store_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/store"
)

func publish(t *testing.T, s *store.Store, commit byte) error {
	staged := filepath.Join(t.TempDir(), "staged")
	require.NoError(t, os.WriteFile(staged+store.PackExt, nil, 0o600))
	require.NoError(t, os.WriteFile(staged+store.IndexExt, nil, 0o600))
	return s.Publish(store.Fetched{Staged: staged, Refs: map[string]store.Tip{"refs/heads/master": {Commit: store.ID{commit}}}})
}

func TestAStoreThatLostItsCacheChangesNothingOfItsSuccessor(t *testing.T) {
	dir, ownsCache := store.Dir(filepath.Join(t.TempDir(), "store")), true
	fetched, err := store.Open(dir, func() bool { return ownsCache })
	require.NoError(t, err)
	empty, err := store.Open(dir, func() bool { return ownsCache })
	require.NoError(t, err)
	require.NoError(t, publish(t, fetched, 1))
	require.NoError(t, os.RemoveAll(string(dir)))
	ownsCache = false
	successor, err := store.Open(dir, func() bool { return true })
	require.NoError(t, err)
	require.NoError(t, publish(t, successor, 2))

	for _, outdated := range []*store.Store{fetched, empty} {
		_, _ = outdated.Tidy(time.Hour)
		assert.Error(t, publish(t, outdated, 3))
	}

	onDisk, err := store.Open(dir, func() bool { return true })
	require.NoError(t, err)
	assert.Equal(t, successor.Current(), onDisk.Current())
	assert.True(t, onDisk.Intact())
}
