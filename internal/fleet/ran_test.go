package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
)

func TestWhoRanACommitIsKnownForTheLatestCommitsAcrossARestart(t *testing.T) {
	dir, now := store.Dir(t.TempDir()), time.Now()
	record := Open(dir, func() bool { return true })
	id := func(n int) string { return fmt.Sprintf("%04x%036d", n, 0) }
	const lasting, count = 0xffff, MaxCommits + chunkSize/2
	for n := range count {
		ended := runs.Ended{Minion: fmt.Sprint("m", n), Applies: bridge.RunHighstate, At: now.Add(time.Duration(n) * time.Minute)}
		ended.Reads.Add(bridge.KindFileserver, "states", "base", id(n))
		ended.Reads.Add(bridge.KindFileserver, "formula", "base", id(lasting))
		require.NoError(t, record.Note(ended, nil))
	}
	record.Close()

	record = Open(dir, func() bool { return true })
	record.load()
	who := func(commit int) (ids []string, warnings []string) {
		hasRun, warnings, err := record.whoRan([]string{id(commit)[:4]}, nil)
		require.NoError(t, err)
		for minion := range record.minions {
			if hasRun(minion) {
				ids = append(ids, minion)
			}
		}
		return ids, warnings
	}
	ids, _ := who(lasting)
	assert.Len(t, ids, count)
	ids, _ = who(count - MaxCommits + 1)
	assert.Equal(t, []string{fmt.Sprint("m", count-MaxCommits+1)}, ids)
	ids, warnings := who(count - MaxCommits)
	assert.Empty(t, ids)
	assert.Contains(t, warnings[0], timeText(now.Add((count-MaxCommits)*time.Minute)))
}
