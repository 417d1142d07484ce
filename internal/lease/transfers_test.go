package lease_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/lease"
	"gitsnap/internal/store"
)

const chunkSize = 4096

func openTransfers(t *testing.T, dir store.Dir) *lease.Transfers {
	transfers := lease.OpenTransfers(dir)
	t.Cleanup(transfers.Close)
	require.NoError(t, transfers.Sweep(time.Now()))
	return transfers
}

// One minion downloads one path in several jobs at once. They repeat requests and
// give up, while the file changes, to sizes that are round too, and the daemon restarts.
func TestADownloadIsOneVersionAndNeverRefused(t *testing.T) {
	type job struct {
		file   *bridge.File
		offset int64
	}
	dir, now := store.Dir(t.TempDir()), time.Now()
	transfers := openTransfers(t, dir)
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int64{0, 3, 9, chunkSize, chunkSize + 1, 2 * chunkSize, 3 * chunkSize, 3*chunkSize + 2}
	newest, jobs := &bridge.File{Blob: "0", Size: 9}, make([]*job, 3)
	finished := 0
	for step := range 30_000 {
		switch roll, i := random.IntN(100), random.IntN(len(jobs)); {
		case roll < 6:
			newest = &bridge.File{Blob: fmt.Sprint(step), Size: sizes[random.IntN(len(sizes))]}
		case roll == 6:
			transfers.Close()
			transfers = openTransfers(t, dir)
		case roll == 7:
			jobs[i] = nil
		case roll == 8:
			clear(jobs)
			now = now.Add(2 * time.Minute)
		case jobs[i] == nil:
			jobs[i] = &job{}
			require.NoError(t, transfers.Hashed(download, newest, chunkSize, now), "step %d", step)
		default:
			j := jobs[i]
			got := chunk(transfers, j.offset, newest, now)
			require.NotNil(t, got.File, "step %d is refused", step)
			if j.offset > 0 && (got.Length > 0 || j.offset < j.file.Size) {
				require.Equal(t, j.file, got.File, "step %d", step)
			}
			switch {
			case roll < 14: // the reply is lost
			case got.Length == 0:
				jobs[i] = nil
				finished++
			default:
				j.file, j.offset = got.File, j.offset+got.Length
			}
		}
	}
	assert.Greater(t, finished, 2000)
}

var download = lease.Download{Reader: "web1", Env: "base", Path: "a", IsShared: true}

// chunk has no file for a refusal.
func chunk(transfers *lease.Transfers, offset int64, newest *bridge.File, now time.Time) lease.Chunk {
	if offset > 0 {
		next, _ := transfers.Continue(download, offset, now)
		return next
	}
	file := cmp.Or(transfers.Promised(download), newest)
	length, err := transfers.Begin(download, file, chunkSize, now)
	if err != nil {
		return lease.Chunk{}
	}
	return lease.Chunk{File: file, Length: length}
}

func TestOneDownloadAfterAnotherIsNeverRefused(t *testing.T) {
	transfers, now := openTransfers(t, store.Dir(t.TempDir())), time.Now()
	var offsets []int64
	for version, size := range []int64{2 * chunkSize, 2 * chunkSize, -1, 3 * chunkSize, -1, 3, 3, 0, chunkSize} {
		if size < 0 {
			size = offsets[1] // where a chunk of the last one ended
		}
		want := &bridge.File{Blob: fmt.Sprint(version), Size: size}
		require.NoError(t, transfers.Hashed(download, want, chunkSize, now))
		offsets = []int64{0}
		for {
			offset := offsets[len(offsets)-1]
			got := chunk(transfers, offset, nil, now)
			require.Equal(t, want, got.File)
			require.LessOrEqual(t, got.Length, int64(chunkSize))
			if got.Length == 0 {
				require.Equal(t, size, offset)
				break
			}
			offsets = append(offsets, offset+got.Length)
			for i := range 100 { // another job of the same minion
				require.NoError(t, transfers.Hashed(lease.Download{Reader: "web1", Path: fmt.Sprint(i)}, want, chunkSize, now))
			}
		}
	}
}

func TestAFirstChunkWhoseAnswerDiedWithTheDaemonIsOfTheHashedVersionAgain(t *testing.T) {
	for _, size := range []int64{0, 3} {
		dir, now := store.Dir(t.TempDir()), time.Now()
		hashed, pushed := &bridge.File{Blob: "hashed", Size: size}, &bridge.File{Blob: "pushed", Size: 3}
		transfers := openTransfers(t, dir)
		require.NoError(t, transfers.Hashed(download, hashed, chunkSize, now))
		chunk(transfers, 0, pushed, now)
		transfers.Close()

		assert.Equal(t, hashed, chunk(openTransfers(t, dir), 0, pushed, now).File)
	}
}

func TestAHashBindsOneDownload(t *testing.T) {
	transfers, now := openTransfers(t, store.Dir(t.TempDir())), time.Now()
	first, second, third := &bridge.File{Blob: "1", Size: 3}, &bridge.File{Blob: "2", Size: 3}, &bridge.File{Blob: "3", Size: 3}
	require.NoError(t, transfers.Hashed(download, first, chunkSize, now))
	chunk(transfers, 0, first, now)
	require.NoError(t, transfers.Hashed(download, second, chunkSize, now)) // another job's
	chunk(transfers, 3, second, now)

	assert.Equal(t, second, chunk(transfers, 0, third, now).File)
	assert.Equal(t, second, chunk(transfers, 3, third, now).File)
	assert.Equal(t, third, chunk(transfers, 0, third, now).File)
}

func TestAFileThatEndsWhereAnUnfinishedOneGoesOnIsRefusedAtItsHashForAWhile(t *testing.T) {
	transfers, now := openTransfers(t, store.Dir(t.TempDir())), time.Now()
	begun := chunk(transfers, 0, &bridge.File{Blob: "1", Size: 3 * chunkSize}, now)
	unlucky := &bridge.File{Blob: "2", Size: begun.Length}

	assert.ErrorIs(t, transfers.Hashed(download, unlucky, chunkSize, now), lease.ErrClash)
	assert.False(t, transfers.HoldsOnly(download.Env, download.Path, unlucky))
	assert.Equal(t, unlucky, chunk(transfers, 0, unlucky, now.Add(5*time.Minute)).File)
}

func TestADownloadFromAnotherBackendGoesOnThereWhenGitGetsTheFile(t *testing.T) {
	transfers, now := openTransfers(t, store.Dir(t.TempDir())), time.Now()
	pushed := &bridge.File{Blob: "1", Size: 3*chunkSize + 1}
	chunk(transfers, 0, nil, now)
	begun := chunk(transfers, 0, pushed, now)

	for _, offset := range []int64{chunkSize, chunkSize + 5} {
		next, isKnown := transfers.Continue(download, offset, now)
		assert.True(t, isKnown)
		assert.Nil(t, next.File)
	}
	assert.Equal(t, pushed, chunk(transfers, begun.Length, nil, now).File)
}

func TestDownloadsLeaveNothingBehind(t *testing.T) {
	dir, now := store.Dir(t.TempDir()), time.Now()
	transfers := openTransfers(t, dir)
	for i := range 12_000 {
		_, err := transfers.Begin(lease.Download{Reader: fmt.Sprint(i)}, &bridge.File{Size: 9}, chunkSize, now)
		require.NoError(t, err)
	}

	require.NoError(t, transfers.Sweep(now.Add(time.Hour)))

	content, err := os.ReadFile(filepath.Join(string(dir), "transfers.jsonl"))
	require.NoError(t, err)
	assert.Empty(t, content)
}

func TestTheShelfKeepsWhatIsHeldAcrossARestart(t *testing.T) {
	dir, now := store.Dir(t.TempDir()), time.Now()
	manifest := func(head string) *store.Manifest { return &store.Manifest{Format: 1, Head: head} }
	shelf := lease.OpenShelf(dir, now)
	held := lease.Generation{
		Manifests: map[string]*store.Manifest{"a": manifest("1"), "b": manifest("b"), "never fetched": nil},
		Decided:   lease.Decided{Pins: &pin.Set{Envs: map[string]pin.Pin{"base": {Until: 3}}}, Instead: pin.Instead{"a": {"base": {Ref: "main"}}}},
	}
	heldName, err := shelf.Keep(held, now)
	require.NoError(t, err)
	unheldName, err := shelf.Keep(lease.Generation{Manifests: map[string]*store.Manifest{"a": manifest("2"), "b": held.Manifests["b"]}}, now)
	require.NoError(t, err)

	shelf = lease.OpenShelf(dir, now)
	shelf.Sweep(map[string]bool{heldName: true}, now.Add(time.Hour))

	assert.Equal(t, &held, shelf.Get(heldName, now))
	assert.Nil(t, shelf.Get(unheldName, now))
	files, _ := filepath.Glob(filepath.Join(string(dir), "manifests", "*"))
	require.Len(t, files, 2)

	require.NoError(t, os.Remove(files[0]))
	assert.Nil(t, lease.OpenShelf(dir, now).Get(heldName, now), "a part of a generation is none")
}
