package daemon_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const hashOnly = -1

// ask makes a minion's request, as a shim without a ticket does.
func (m *master) ask(minion, path string, offset int64) *bridge.FileWithChunk {
	m.t.Helper()
	return call[*bridge.FileWithChunk](m, bridge.OpFind, finding(minion, path, offset))
}

func finding(minion, path string, offset int64) bridge.Find {
	find := bridge.Find{
		Env: "base", Path: path, Caller: bridge.Caller{Minion: minion, Step: bridge.StepFiles},
		Reader: bridge.Repeat{Minion: minion}.Reader(), InlineUpTo: 1 << 20, WantsTicket: true,
	}
	if offset != hashOnly {
		find.Offset = &offset
	}
	return find
}

// repeat reports whether the ticket was valid.
func repeat(t *testing.T, ticket *bridge.Ticket, minion string, offset int64) bool {
	t.Helper()
	require.NotNil(t, ticket)
	log, err := os.OpenFile(ticket.Log, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return false
	}
	defer log.Close()
	_, err = fmt.Fprintf(log, "\n%d %d %d 0 %x .\n", ticket.Number, time.Now().UnixNano(), offset, minion)
	require.NoError(t, err)
	return errors.Is(syscall.Flock(int(log.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func TestATicketEndsWithWhateverChangesItsAnswer(t *testing.T) {
	t.Parallel()
	const config = "gitfs_remotes: [%q]"
	for name, change := range map[string]func(*site, *master, *gittest.Repo){
		"an update":                   func(_ *site, m *master, _ *gittest.Repo) { m.update() },
		"an update by another config": func(s *site, _ *master, repo *gittest.Repo) { s.connect(config+"\nhash_type: md5", repo.Path).update() },
		"the daemon's exit":           func(s *site, _ *master, _ *gittest.Repo) { s.stop() },
	} {
		repo, site := gittest.NewRepo(t, files{"f": "old"}), newSite(t).start()
		m := site.connect(config, repo.Path)
		m.update()
		file := m.ask("web1", "f", hashOnly).Ticket
		list := call[bridge.Listing](m, bridge.OpList, bridge.List{Env: "base", WantsTicket: true}).Ticket
		m.update()
		require.True(t, repeat(t, file, "web2", 0), "an update with nothing new keeps it")
		assert.Equal(t, "old", string(file.Content))
		repo.Commit("master", files{"f": "new", "g": ""})

		change(site, m, repo)

		assert.False(t, repeat(t, file, "web2", hashOnly), name)
		assert.False(t, repeat(t, list, "web2", hashOnly), name)
	}
}

func TestATicketEndsWithALock(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old"})
	m := serve(t, "gitfs_remotes: [%q]", repo.Path)
	call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
	repo.Commit("master", files{"f": "new"})
	m.update()
	ticket := m.ask("web1", "f", hashOnly).Ticket
	require.True(t, repeat(t, ticket, "web1", hashOnly))

	call[bridge.Locks](m, bridge.OpUnlock, bridge.Lock{})

	assert.False(t, repeat(t, ticket, "web1", hashOnly))
}

func TestARepeatedHashIsAPromiseAndBarsTicketsForOtherVersions(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old", "g": "same"})
	m := serve(t, "gitfs_remotes: [%q]", repo.Path)
	m.update()
	ticket := m.ask("web1", "f", 0).Ticket
	require.True(t, repeat(t, ticket, "web1", 3))
	require.True(t, repeat(t, ticket, "web2", hashOnly))
	repo.Commit("master", files{"f": "newer"})
	m.update()

	assert.Nil(t, m.ask("web1", "f", hashOnly).Ticket, "web2 could get it")
	assert.NotNil(t, m.ask("web1", "g", hashOnly).Ticket)
	promised := m.ask("web2", "f", 0)
	assert.Equal(t, "old", string(promised.Chunk))
	assert.Nil(t, promised.Ticket)
	assert.Nil(t, m.ask("web2", "f", 3).Ticket, "its answer is the older version")
	assert.Equal(t, "newer", string(m.ask("web1", "f", hashOnly).Ticket.Content))
}

func TestADownloadThatBeganOnATicketGoesOnWithoutOne(t *testing.T) {
	t.Parallel()
	m := serve(t, "gitfs_remotes: [%q]", gittest.NewRepo(t, files{"f": "old"}).Path)
	m.update()
	require.True(t, repeat(t, m.ask("web1", "f", hashOnly).Ticket, "web2", 0))

	assert.EqualValues(t, 3, m.ask("web2", "f", 3).Size)
}

func TestATicketEndsWithAPoll(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old"})
	m := serve(t, "gitfs_remotes: [%q]\ngitfs_update_interval: 1", repo.Path)
	m.update()
	ticket := m.ask("web1", "f", hashOnly).Ticket
	require.True(t, repeat(t, ticket, "web1", hashOnly))

	repo.Commit("master", files{"f": "new"})

	gittest.Eventually(t, "its end", func() bool { return !repeat(t, ticket, "web1", hashOnly) })
}

func TestARequestThatWasAlsoLoggedIsOneDownload(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old"})
	m := serve(t, "gitfs_remotes: [%q]", repo.Path)
	m.update()
	require.True(t, repeat(t, m.ask("web1", "f", hashOnly).Ticket, "web2", 0))
	repo.Commit("master", files{"f": "newer"})
	m.update()

	assert.Equal(t, "newer", string(m.ask("web2", "f", 0).Chunk))
}

func TestAFirstChunkOfANewVersionDoesNotTakeOverADownloadOfSeveralChunks(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "old, old"})
	m := serve(t, "gitfs_remotes: [%q]\nfile_buffer_size: 7", repo.Path)
	m.update()
	older := m.ask("web1", "f", 0).Length
	repo.Commit("master", files{"f": "new, new"})
	m.update()

	newer := m.ask("web1", "f", 0).Length

	assert.Equal(t, "old, old"[older:], string(m.ask("web1", "f", older).Chunk))
	assert.Equal(t, "new, new"[newer:], string(m.ask("web1", "f", newer).Chunk))
}

func TestATicketHasTheContentOnlyOfAFileWhoseEndIsNoChunksStart(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"empty": "", "short": "123", "chunk": "1234"})
	m := serve(t, "gitfs_remotes: [%q]\nfile_buffer_size: 4", repo.Path)
	for path, isWhole := range map[string]bool{"empty": true, "short": true, "chunk": false} {
		assert.Equal(t, isWhole, m.ask("web1", path, hashOnly).Ticket.Whole, path)
	}
}

func TestARepeatBeginsAPublishedRunAndThatBarsTicketsAfterAPush(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"a": "1", "b": "1"})
	old := repo.Git("rev-parse", "master")
	site := newSite(t).besideMaster().start()
	m := site.connect(justFiles, repo.Path)
	site.relay(bridge.Watch{CannotAsk: true}, justFiles, repo.Path)
	m.update()
	ticket := m.ask("web2", "a", hashOnly).Ticket
	news := bridge.Heard{
		Kind: bridge.HeardPublished, Minions: []string{"web1"}, At: float64(time.Now().Unix() - 1),
		Job: bridge.Job{JID: "1", Funs: []string{"state.single"}},
	}
	m.tell(news)
	require.True(t, repeat(t, ticket, "web1", hashOnly))
	repo.Commit("master", files{"b": "22"})
	m.update()

	runs := call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil).Runs
	assert.Equal(t, strings.TrimSpace(old), only(t, runs["web1"].Commits["fileserver"])["base"])
	assert.Nil(t, m.ask("web2", "b", hashOnly).Ticket)

	news.Kind, news.Minion, news.At = bridge.HeardReturned, "web1", float64(time.Now().Unix()+1)
	m.tell(news)
	assert.NotNil(t, m.ask("web2", "b", hashOnly).Ticket)
}

func TestAfterAPushWhatWasInUseIsExtractedUnasked(t *testing.T) {
	t.Parallel()
	repo, site := gittest.NewRepo(t, files{"read": "1", "unread": "2"}), newSite(t).start()
	m := site.connect("gitfs_remotes: [%q]", repo.Path)
	m.read("base", "read")
	repo.Commit("master", files{"read": "3", "unread": "4"})
	m.update()

	fileOf := func(content string) []string {
		id := repo.Blob(content)
		return site.glob(filepath.Join("objects", id[:2], id[2:]))
	}
	gittest.Eventually(t, "the new file", func() bool { return len(fileOf("3")) > 0 })
	assert.Empty(t, fileOf("4"))
}
