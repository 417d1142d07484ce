package downloads_test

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
	"gitsnap/internal/downloads"
	"gitsnap/internal/store"
)

const chunkSize = 4096

func open(t *testing.T, dir store.Dir) *downloads.Downloads {
	all := downloads.Open(dir)
	t.Cleanup(all.Close)
	require.NoError(t, all.Sweep(time.Now()))
	return all
}

// One minion downloads one path in several jobs at once. They repeat requests and
// give up, while the file changes, to sizes that are round too, and the daemon restarts.
func TestADownloadIsOneVersionAndNeverRefused(t *testing.T) {
	type job struct {
		file   *bridge.File
		offset int64
	}
	dir, now := store.Dir(t.TempDir()), time.Now()
	all := open(t, dir)
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int64{0, 3, 9, chunkSize, chunkSize + 1, 2 * chunkSize, 3 * chunkSize, 3*chunkSize + 2}
	newest, jobs := &bridge.File{Blob: "0", Size: 9}, make([]*job, 3)
	finished := 0
	for step := range 30_000 {
		switch roll, i := random.IntN(100), random.IntN(len(jobs)); {
		case roll < 6:
			newest = &bridge.File{Blob: fmt.Sprint(step), Size: sizes[random.IntN(len(sizes))]}
		case roll == 6:
			all.Close()
			all = open(t, dir)
		case roll == 7:
			jobs[i] = nil
		case roll == 8:
			clear(jobs)
			now = now.Add(2 * time.Minute)
		case jobs[i] == nil:
			jobs[i] = &job{}
			require.NoError(t, all.Hashed(key, newest, chunkSize, now), "step %d", step)
		default:
			j := jobs[i]
			got := chunk(all, j.offset, newest, now)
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

var key = downloads.Key{Reader: "web1", Env: "base", Path: "a", IsShared: true}

// chunk has no file for a refusal.
func chunk(all *downloads.Downloads, offset int64, newest *bridge.File, now time.Time) downloads.Chunk {
	if offset > 0 {
		next, _ := all.Continue(key, offset, now)
		return next
	}
	file := cmp.Or(all.Promised(key), newest)
	length, err := all.Begin(key, file, chunkSize, now)
	if err != nil {
		return downloads.Chunk{}
	}
	return downloads.Chunk{File: file, Length: length}
}

func TestOneDownloadAfterAnotherIsNeverRefused(t *testing.T) {
	all, now := open(t, store.Dir(t.TempDir())), time.Now()
	var offsets []int64
	for version, size := range []int64{2 * chunkSize, 2 * chunkSize, -1, 3 * chunkSize, -1, 3, 3, 0, chunkSize} {
		if size < 0 {
			size = offsets[1] // where a chunk of the last one ended
		}
		want := &bridge.File{Blob: fmt.Sprint(version), Size: size}
		require.NoError(t, all.Hashed(key, want, chunkSize, now))
		offsets = []int64{0}
		for {
			offset := offsets[len(offsets)-1]
			got := chunk(all, offset, nil, now)
			require.Equal(t, want, got.File)
			require.LessOrEqual(t, got.Length, int64(chunkSize))
			if got.Length == 0 {
				require.Equal(t, size, offset)
				break
			}
			offsets = append(offsets, offset+got.Length)
			for i := range 100 { // another job of the same minion
				require.NoError(t, all.Hashed(downloads.Key{Reader: "web1", Path: fmt.Sprint(i)}, want, chunkSize, now))
			}
		}
	}
}

func TestAFirstChunkWhoseAnswerDiedWithTheDaemonIsOfTheHashedVersionAgain(t *testing.T) {
	for _, size := range []int64{0, 3} {
		dir, now := store.Dir(t.TempDir()), time.Now()
		hashed, pushed := &bridge.File{Blob: "hashed", Size: size}, &bridge.File{Blob: "pushed", Size: 3}
		all := open(t, dir)
		require.NoError(t, all.Hashed(key, hashed, chunkSize, now))
		chunk(all, 0, pushed, now)
		all.Close()

		assert.Equal(t, hashed, chunk(open(t, dir), 0, pushed, now).File)
	}
}

func TestAHashBindsOneDownload(t *testing.T) {
	all, now := open(t, store.Dir(t.TempDir())), time.Now()
	first, second, third := &bridge.File{Blob: "1", Size: 3}, &bridge.File{Blob: "2", Size: 3}, &bridge.File{Blob: "3", Size: 3}
	require.NoError(t, all.Hashed(key, first, chunkSize, now))
	chunk(all, 0, first, now)
	require.NoError(t, all.Hashed(key, second, chunkSize, now)) // another job's
	chunk(all, 3, second, now)

	assert.Equal(t, second, chunk(all, 0, third, now).File)
	assert.Equal(t, second, chunk(all, 3, third, now).File)
	assert.Equal(t, third, chunk(all, 0, third, now).File)
}

func TestAFileThatEndsWhereAnUnfinishedOneGoesOnIsRefusedAtItsHashForAWhile(t *testing.T) {
	all, now := open(t, store.Dir(t.TempDir())), time.Now()
	begun := chunk(all, 0, &bridge.File{Blob: "1", Size: 3 * chunkSize}, now)
	unlucky := &bridge.File{Blob: "2", Size: begun.Length}

	assert.ErrorIs(t, all.Hashed(key, unlucky, chunkSize, now), downloads.ErrClash)
	assert.False(t, all.HoldsOnly(key.Env, key.Path, unlucky, nil))
	assert.Equal(t, unlucky, chunk(all, 0, unlucky, now.Add(5*time.Minute)).File)
}

func TestADownloadFromAnotherBackendGoesOnThereWhenGitGetsTheFile(t *testing.T) {
	all, now := open(t, store.Dir(t.TempDir())), time.Now()
	pushed := &bridge.File{Blob: "1", Size: 3*chunkSize + 1}
	chunk(all, 0, nil, now)
	begun := chunk(all, 0, pushed, now)

	for _, offset := range []int64{chunkSize, chunkSize + 5} {
		next, isKnown := all.Continue(key, offset, now)
		assert.True(t, isKnown)
		assert.Nil(t, next.File)
	}
	assert.Equal(t, pushed, chunk(all, begun.Length, nil, now).File)
}

func TestDownloadsLeaveNothingBehind(t *testing.T) {
	dir, now := store.Dir(t.TempDir()), time.Now()
	all := open(t, dir)
	for i := range 12_000 {
		_, err := all.Begin(downloads.Key{Reader: fmt.Sprint(i)}, &bridge.File{Size: 9}, chunkSize, now)
		require.NoError(t, err)
	}

	require.NoError(t, all.Sweep(now.Add(time.Hour)))

	content, err := os.ReadFile(filepath.Join(string(dir), "transfers.jsonl"))
	require.NoError(t, err)
	assert.Empty(t, content)
}
