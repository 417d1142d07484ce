package revision_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

func TestWhatIsHeldIsKeptAcrossARestart(t *testing.T) {
	dir, now := store.Dir(t.TempDir()), time.Now()
	manifest := func(head string) *store.Manifest { return &store.Manifest{Format: 1, Head: head} }
	kept := revision.OpenKept(dir, now)
	held := revision.Inputs{
		Manifests: map[string]*store.Manifest{"a": manifest("1"), "b": manifest("b"), "never fetched": nil},
		Decided:   revision.Decided{Pins: &pin.Set{Envs: map[string]pin.Pin{"base": {Until: 3}}}, Instead: pin.Instead{"a": {"base": {Ref: "main"}}}},
	}
	heldName, err := kept.Keep(held, now)
	require.NoError(t, err)
	unheldName, err := kept.Keep(revision.Inputs{Manifests: map[string]*store.Manifest{"a": manifest("2"), "b": held.Manifests["b"]}}, now)
	require.NoError(t, err)

	kept = revision.OpenKept(dir, now)
	kept.Sweep(map[string]bool{heldName: true}, now.Add(time.Hour))

	assert.Equal(t, &held, kept.Get(heldName, now))
	assert.Nil(t, kept.Get(unheldName, now))
	files, _ := filepath.Glob(filepath.Join(string(dir), "manifests", "*"))
	require.Len(t, files, 2)

	require.NoError(t, os.Remove(files[0]))
	assert.Nil(t, revision.OpenKept(dir, now).Get(heldName, now), "a part of a revision is none")
}
