package tickets_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/downloads"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
	"gitsnap/internal/tickets"
)

func TestASuccessorReplaysWhatAKilledDaemonHadNotAndNothingElse(t *testing.T) {
	dir, now := store.Dir(t.TempDir()), time.Now()
	inFlight := openDownloads(t, dir)
	log := tickets.Open(dir, runs.Open(dir, runs.Master{}), inFlight)
	defer log.Revoke()
	old, newer := bridge.File{Blob: "old", Size: 1}, bridge.File{Blob: "newer", Size: 2}
	ticket := log.Issue(tickets.Answer{Env: "base", Path: "f", File: old}, newest{})
	file, err := os.OpenFile(ticket.Log, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer file.Close()
	hash := func(minion, end string) downloads.Key {
		_, err := fmt.Fprintf(file, "\n%d %d -1 0 %x%s", ticket.Number, now.UnixNano(), minion, end)
		require.NoError(t, err)
		return downloads.Key{Reader: "minion " + minion, Env: "base", Path: "f", IsShared: true}
	}

	recorded, overtaken := hash("web1", " .\n"), hash("web2", " .\n")
	log.Replay()
	require.NoError(t, inFlight.Hashed(overtaken, &newer, 4096, now))
	torn, unread := hash("web3", ""), hash("web4", " .\n")

	successor := downloads.Open(dir)
	tickets.Open(dir, runs.Open(dir, runs.Master{}), successor).Recorded()
	assert.Equal(t, &old, successor.Promised(recorded))
	assert.Equal(t, &newer, successor.Promised(overtaken))
	assert.Nil(t, successor.Promised(torn))
	assert.Equal(t, &old, successor.Promised(unread))
	assert.NoDirExists(t, filepath.Dir(ticket.Log))
}

func TestALogThatHasGrownLargeIsEnded(t *testing.T) {
	dir := store.Dir(t.TempDir())
	log := tickets.Open(dir, runs.Open(dir, runs.Master{}), openDownloads(t, dir))
	ticket := log.Issue(tickets.Answer{Env: "base"}, newest{})
	file, err := os.OpenFile(ticket.Log, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.Write(append(make([]byte, 9<<20), '\n'))
	require.NoError(t, err)

	log.Replay()
	log.Settle()

	assert.NoFileExists(t, ticket.Log)
}

type newest struct{}

func (newest) IsNewest() bool  { return true }
func (newest) Tried() []string { return nil }

func openDownloads(t *testing.T, dir store.Dir) *downloads.Downloads {
	opened := downloads.Open(dir)
	t.Cleanup(opened.Close)
	require.NoError(t, opened.Sweep(time.Now()))
	return opened
}
