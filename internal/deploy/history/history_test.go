package history_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/store"
)

const day = 24 * time.Hour

var (
	entries = []string{"states"}
	limit   = config.History{Length: 10, Age: 30 * day}
	start   = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
)

func commit(number byte) history.Served {
	return history.Served{Tip: store.Tip{Commit: store.ID{number}}}
}

func noneBad(string, store.ID) bool { return false }

// bookOf has one change of base a day.
func bookOf(t *testing.T, served ...history.Served) *history.History {
	known := history.Open(store.Dir(t.TempDir()), func() bool { return true })
	t.Cleanup(known.Close)
	for i, one := range served {
		serving := map[string]map[string]history.Served{"states": {"base": one}}
		_, err := known.Note(serving, limit, start.Add(time.Duration(i)*day))
		require.NoError(t, err)
	}
	return known
}

func TestACommitAgesFromWhenItWasReplaced(t *testing.T) {
	known := bookOf(t, commit(1), commit(2), commit(3))

	for _, step := range []struct{ day, kept int }{{31, 3}, {32, 2}, {33, 1}, {999, 1}} {
		require.NoError(t, known.Trim(entries, limit, start.Add(time.Duration(step.day)*day)))
		assert.Len(t, known.Records("states")["base"], step.kept, "on day %d", step.day)
	}
	_, err := known.Previous(entries, "base", history.Now, noneBad)
	assert.ErrorIs(t, err, history.ErrTrimmed)
}

func TestAnEntryThatLeftTheConfigIsForgottenInTime(t *testing.T) {
	known := bookOf(t, commit(1))
	require.NoError(t, known.Trim(entries, limit, start))

	require.NoError(t, known.Trim(nil, limit, start.Add(29*day)))
	assert.NotEmpty(t, known.Records("states"))
	require.NoError(t, known.Trim(nil, limit, start.Add(31*day)))
	assert.Empty(t, known.Records("states"))
}

func TestGoingBackPassesOverARefusal(t *testing.T) {
	past, err := bookOf(t, commit(1), history.Served{Refused: true}, commit(2)).Previous(entries, "base", history.Now, noneBad)

	require.NoError(t, err)
	assert.Equal(t, commit(1), past.Serving["states"])
}

func TestTheFileStaysSmallAndWholeOverManyUpdates(t *testing.T) {
	dir, owned := t.TempDir(), func() bool { return true }
	known := history.Open(store.Dir(dir), owned)
	t.Cleanup(known.Close)

	var largest int64
	for i := range 1000 {
		serving := map[string]map[string]history.Served{"states": {"base": commit(byte(1 + i%200))}}
		_, err := known.Note(serving, limit, start)
		require.NoError(t, err)
		info, err := os.Stat(filepath.Join(dir, "history.jsonl"))
		require.NoError(t, err)
		largest = max(largest, info.Size())
	}

	assert.Less(t, largest, int64(300<<10))
	assert.Equal(t, known.Records("states"), history.Open(store.Dir(dir), owned).Records("states"))
}
