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
	"gitsnap/internal/lease"
	"gitsnap/internal/pin"
	"gitsnap/internal/store"
)

const chunkSize = 4

func openTransfers(t *testing.T, dir store.Dir) *lease.Transfers {
	transfers := lease.OpenTransfers(dir)
	t.Cleanup(transfers.Close)
	require.NoError(t, transfers.Sweep(time.Now()))
	return transfers
}

// One minion downloads one path in several jobs at once. They repeat requests for
// data and give up, while the file changes and the daemon restarts.
func TestADownloadIsOneVersionOrRefused(t *testing.T) {
	type job struct {
		file   *bridge.File
		offset int64
	}
	dir, now := store.Dir(t.TempDir()), time.Now()
	transfers := openTransfers(t, dir)
	random := rand.New(rand.NewPCG(1, 2))
	newest, jobs := &bridge.File{Blob: "0", Size: 9}, make([]*job, 3)
	finished := 0
	for step := range 30_000 {
		switch roll, i := random.IntN(100), random.IntN(len(jobs)); {
		case roll < 3:
			newest = &bridge.File{Blob: fmt.Sprint(step), Size: random.Int64N(4 * chunkSize)}
		case roll == 3:
			transfers.Close()
			transfers = openTransfers(t, dir)
		case roll == 4:
			jobs[i] = nil
		case roll < 8:
			clear(jobs)
			now = now.Add(2 * time.Minute)
		case jobs[i] == nil:
			jobs[i] = &job{}
			transfers.Hashed(download, newest, now)
		default:
			j := jobs[i]
			file := chunk(transfers, j.offset, newest, now)
			if file != nil && j.offset > 0 {
				require.Equal(t, j.file, file, "step %d", step)
			}
			switch {
			case file == nil:
				jobs[i] = nil
			case j.offset == file.Size:
				jobs[i] = nil
				finished++
			case roll > 12: // or else the reply is lost
				j.file, j.offset = file, min(j.offset+chunkSize, file.Size)
			}
		}
	}
	assert.Greater(t, finished, 2000)
}

var download = lease.Download{Reader: "web1", Env: "base", Path: "a"}

// chunk returns nil for a refusal.
func chunk(transfers *lease.Transfers, offset int64, newest *bridge.File, now time.Time) *bridge.File {
	if offset > 0 {
		return transfers.Continue(download, offset, chunkSize, now)
	}
	file := cmp.Or(transfers.Promised(download), newest)
	if transfers.Begin(download, file, true, now) != nil {
		return nil
	}
	return file
}

func TestOneDownloadAfterAnotherIsNeverRefused(t *testing.T) {
	transfers, now := openTransfers(t, store.Dir(t.TempDir())), time.Now()
	for version, size := range []int64{8, 8, 12, 3, 3, 0, 4} {
		want := &bridge.File{Blob: fmt.Sprint(version), Size: size}
		transfers.Hashed(download, want, now)
		for offset := int64(0); ; offset = min(offset+chunkSize, size) {
			require.Equal(t, want, chunk(transfers, offset, nil, now))
			if offset == size {
				break
			}
			for i := range 100 { // another job of the same minion
				transfers.Hashed(lease.Download{Reader: "web1", Path: fmt.Sprint(i)}, want, now)
			}
		}
	}
}

func TestAFirstChunkWhoseAnswerDiedWithTheDaemonIsOfTheHashedVersionAgain(t *testing.T) {
	for _, size := range []int64{0, 3} {
		dir, now := store.Dir(t.TempDir()), time.Now()
		hashed, pushed := &bridge.File{Blob: "hashed", Size: size}, &bridge.File{Blob: "pushed", Size: 3}
		transfers := openTransfers(t, dir)
		transfers.Hashed(download, hashed, now)
		chunk(transfers, 0, pushed, now)
		transfers.Close()

		assert.Equal(t, hashed, chunk(openTransfers(t, dir), 0, pushed, now))
	}
}

func TestAHashBindsOneDownload(t *testing.T) {
	transfers, now := openTransfers(t, store.Dir(t.TempDir())), time.Now()
	first, second, third := &bridge.File{Blob: "1", Size: 3}, &bridge.File{Blob: "2", Size: 3}, &bridge.File{Blob: "3", Size: 3}
	transfers.Hashed(download, first, now)
	chunk(transfers, 0, first, now)
	transfers.Hashed(download, second, now) // another job's
	chunk(transfers, 3, second, now)

	assert.Equal(t, second, chunk(transfers, 0, third, now))
	assert.Equal(t, second, chunk(transfers, 3, third, now))
	assert.Equal(t, third, chunk(transfers, 0, third, now))
}

func TestAnAbandonedDownloadHoldsUpAnotherVersionOnlyForAWhile(t *testing.T) {
	transfers, now := openTransfers(t, store.Dir(t.TempDir())), time.Now()
	older, newer := &bridge.File{Blob: "1", Size: 9}, &bridge.File{Blob: "2", Size: 9}
	chunk(transfers, 0, older, now)

	assert.Nil(t, chunk(transfers, 0, newer, now.Add(time.Minute)))
	assert.ErrorIs(t, transfers.Begin(download, nil, true, now), lease.ErrBusy, "another backend's file")
	assert.Equal(t, newer, chunk(transfers, 0, newer, now.Add(2*time.Minute)))
}

func TestDownloadsLeaveNothingBehind(t *testing.T) {
	dir, now := store.Dir(t.TempDir()), time.Now()
	transfers := openTransfers(t, dir)
	for i := range 12_000 {
		require.NoError(t, transfers.Begin(lease.Download{Reader: fmt.Sprint(i)}, &bridge.File{Size: 9}, true, now))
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
		Pins:      &pin.Set{Format: 1, Envs: map[string]pin.Pin{"base": {Until: 3}}},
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
