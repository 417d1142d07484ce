package lease_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/lease"
	"gitsnap/internal/store"
)

func TestASuccessorReplaysWhatAKilledDaemonHadNotAndNothingElse(t *testing.T) {
	dir, now := store.Dir(t.TempDir()), time.Now()
	transfers := openTransfers(t, dir)
	tickets := lease.OpenTickets(dir, lease.OpenRuns(dir, lease.Master{}), transfers)
	defer tickets.Revoke()
	old, newer := bridge.File{Blob: "old", Size: 1}, bridge.File{Blob: "newer", Size: 2}
	ticket := tickets.Issue(lease.Answer{Env: "base", Path: "f", File: old}, &lease.Terms{Hold: func() bool { return true }})
	log, err := os.OpenFile(ticket.Log, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer log.Close()
	hash := func(minion, end string) lease.Download {
		_, err := fmt.Fprintf(log, "\n%d %d -1 0 %x%s", ticket.Number, now.UnixNano(), minion, end)
		require.NoError(t, err)
		return lease.Download{Reader: "minion " + minion, Env: "base", Path: "f", IsShared: true}
	}

	recorded, overtaken := hash("web1", " .\n"), hash("web2", " .\n")
	tickets.Replay()
	require.NoError(t, transfers.Hashed(overtaken, &newer, chunkSize, now))
	torn, unread := hash("web3", ""), hash("web4", " .\n")

	successor := lease.OpenTransfers(dir)
	lease.OpenTickets(dir, lease.OpenRuns(dir, lease.Master{}), successor).Recorded()
	assert.Equal(t, &old, successor.Promised(recorded))
	assert.Equal(t, &newer, successor.Promised(overtaken))
	assert.Nil(t, successor.Promised(torn))
	assert.Equal(t, &old, successor.Promised(unread))
	assert.NoDirExists(t, filepath.Dir(ticket.Log))
}

func TestALogThatHasGrownLargeIsEnded(t *testing.T) {
	dir := store.Dir(t.TempDir())
	tickets := lease.OpenTickets(dir, lease.OpenRuns(dir, lease.Master{}), openTransfers(t, dir))
	ticket := tickets.Issue(lease.Answer{Env: "base"}, &lease.Terms{Hold: func() bool { return true }})
	log, err := os.OpenFile(ticket.Log, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer log.Close()
	_, err = log.Write(append(make([]byte, 9<<20), '\n'))
	require.NoError(t, err)

	tickets.Replay()
	tickets.Settle()

	assert.NoFileExists(t, ticket.Log)
}
