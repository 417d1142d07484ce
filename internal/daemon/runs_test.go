package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const justFiles = "gitfs_remotes: [%q]\ncompile_events: true"

// besideMaster makes the daemon one that follows runs.
func (s *site) besideMaster() *site {
	s.Identity.MasterPID = os.Getpid()
	return s
}

func (m *master) watch() bridge.Work { return call[bridge.Work](m, bridge.OpWatch, bridge.Watch{}) }

func (m *master) tell(event bridge.Heard) {
	if event.At == 0 {
		event.At = float64(time.Now().UnixMicro()) / 1e6
	}
	call[bool](m, bridge.OpHeard, bridge.Batch{Heard: []bridge.Heard{event}})
}

func (m *master) publish(jid, fun string, minions ...string) {
	m.tell(bridge.Heard{Kind: bridge.HeardPublished, Minions: minions, Job: bridge.Job{JID: jid, Funs: []string{fun}}})
}

// relay sends each barrier back, and publishes no question.
func (s *site) relay(watch bridge.Watch, config string, args ...any) {
	relay := s.connect(config, args...)
	go func() {
		for {
			work, err := bridge.Call[bridge.Work](relay.Client, bridge.OpWatch, watch)
			if err != nil {
				return
			}
			_, _ = bridge.Call[bool](relay.Client, bridge.OpHeard, bridge.Batch{Heard: []bridge.Heard{{Kind: bridge.HeardBarrier, Barrier: work.Barrier}}})
		}
	}()
}

func as(step string) bridge.Caller { return bridge.Caller{Minion: "web1", Step: step} }

func (m *master) begin() {
	call[[]string](m, bridge.OpEnvs, bridge.Envs{Caller: as(bridge.StepStart)})
}

// size tells versions apart without a second request.
func (m *master) size(path string) int64 {
	return call[*bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: path, Caller: as(bridge.StepFiles)}).Size
}

func (m *master) awaitWork(what string, isIt func(bridge.Work) bool) (work bridge.Work) {
	gittest.Eventually(m.t, what, func() bool {
		work = m.watch()
		return isIt(work)
	})
	return work
}

func hasBarrier(work bridge.Work) bool { return work.Barrier != 0 }

func TestAnOutdatedAnswerWaitsUntilTheRelayHasCaughtUp(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1", "same": "same"})
	site := newSite(t).besideMaster().start()
	worker := site.connect(justFiles, repo.Path)
	worker.begin()
	repo.Commit("master", gittest.Files{"a": "22"})
	worker.update()
	relay := site.connect(justFiles, repo.Path)

	worker.size("same")
	call[bridge.Listing](worker, bridge.OpList, bridge.List{Env: "base", Caller: as(bridge.StepFiles)})
	assert.Zero(t, relay.watch().Barrier, "equal answers put nothing on the bus")

	for _, hasReturned := range []bool{false, true} {
		answer := make(chan int64)
		go func() { answer <- worker.size("a") }()
		barrier := relay.awaitWork("a barrier", hasBarrier).Barrier
		if hasReturned {
			relay.tell(bridge.Heard{
				Kind: bridge.HeardReturned, Minion: "web1",
				Job: bridge.Job{Funs: []string{"state.apply"}},
			})
		}
		relay.tell(bridge.Heard{Kind: bridge.HeardBarrier, Barrier: barrier})
		assert.Equal(t, map[bool]int64{false: 1, true: 2}[hasReturned], <-answer)
	}
}

// No barrier ever comes back here, so a request that waited would time out.
func TestANestedCallWaitsForNothingUnlessACommitHasLanded(t *testing.T) {
	m := newSite(t).besideMaster().start().connect(justFiles, gittest.NewRepo(t, gittest.Files{"a": "1"}).Path)
	m.begin()
	m.size("a")

	m.begin()
	m.size("a")

	assert.Zero(t, m.watch().Barrier)
}

// outdatedRun leaves web1 in a published run on "1", with "22" as the newest.
func outdatedRun(t *testing.T, site *site) (m *master, repo *gittest.Repo) {
	repo = gittest.NewRepo(t, gittest.Files{"a": "1", "same": ""})
	m = site.besideMaster().start().connect(justFiles, repo.Path)
	m.publish("first", "state.apply", "web1")
	m.begin()
	m.size("a")
	repo.Commit("master", gittest.Files{"a": "22"})
	repo.Commit("new", gittest.Files{"a": ""})
	m.update()
	return m, repo
}

func (m *master) find(path string) error {
	_, err := bridge.Call[*bridge.File](m.Client, bridge.OpFind, bridge.Find{Env: "base", Path: path, Caller: as(bridge.StepFiles)})
	return err
}

func TestANewRunGetsTheNewestEvenIfItsStartHoldsUpTheMinionsAnswer(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	m, repo := outdatedRun(t, site)
	site.relay(bridge.Watch{}, justFiles, repo.Path)
	m.publish("second", "state.apply", "web1")
	start := bridge.Envs{Caller: as(bridge.StepStart)}

	_, err := bridge.Call[[]string](m.Client, bridge.OpEnvs, start)
	assert.EqualError(t, err, "not yet", "the question may be queued behind it")
	m.publish("question", bridge.Question, "web1")
	assert.Equal(t, []string{"base", "new"}, call[[]string](m, bridge.OpEnvs, start))
	m.tell(bridge.Heard{Kind: bridge.HeardCompiled, Minion: "web1"})
	m.size("same")
	running := []bridge.Job{{JID: "second", Funs: []string{"state.apply"}}}
	m.tell(bridge.Heard{Kind: bridge.HeardRunning, Minion: "web1", Job: bridge.Job{JID: "question"}, Running: running})

	assert.EqualValues(t, 2, m.size("a"))
	assert.Equal(t, "second", call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil).Runs["web1"].JID)
}

func TestARunFailsIfItsMinionDoesNotTellItFromTheLast(t *testing.T) {
	t.Parallel()
	for _, watch := range []bridge.Watch{{}, {CannotAsk: true}} {
		site := newSite(t)
		site.AnswerWait = time.Millisecond
		m, repo := outdatedRun(t, site)
		site.relay(watch, justFiles, repo.Path)
		m.publish("second", "state.single", "web1")
		m.tell(bridge.Heard{Kind: bridge.HeardCompiled, Minion: "web1"})

		err := m.find("a")
		for try := 1; try < 3 && err != nil && err.Error() == "not yet"; try++ {
			err = m.find("a")
		}

		assert.ErrorContains(t, err, "the minion has not said")
		assert.ErrorContains(t, m.find("same"), "has failed, and gets no more files")
	}
}

func TestARunFailsIfNoRelayTellsWhetherItIsOver(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.RelayWait = time.Millisecond
	m, _ := outdatedRun(t, site)

	require.NoError(t, m.find("same"))
	assert.ErrorContains(t, m.find("a"), "without the relay's events")
}

func TestEachRunOfAFleetThatIsSyncingGetsTheNewestWithoutAnAnswer(t *testing.T) {
	t.Parallel()
	repo, site := gittest.NewRepo(t, gittest.Files{"a": "1"}), newSite(t).besideMaster().start()
	m := site.connect(justFiles, repo.Path)
	site.relay(bridge.Watch{}, justFiles, repo.Path)
	fleet := strings.Fields("a b c d e f g h")
	sizes := func() (all []int64) {
		for _, minion := range fleet {
			call[[]string](m, bridge.OpEnvs, bridge.Envs{Caller: bridge.Caller{Minion: minion, Step: bridge.StepStart}})
			all = append(all, m.ask(minion, "a", hashOnly).Size)
		}
		return slices.Compact(all)
	}
	m.publish("sync", "saltutil.sync_all", fleet...)
	sizes()
	repo.Commit("master", gittest.Files{"a": "22"})
	m.update()

	m.publish("run", "state.apply", fleet...)

	assert.Equal(t, []int64{2}, sizes())
}

func TestWithoutAMasterNoRunIsHeld(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	m := serve(t, "gitfs_remotes: [%q]", repo.Path)
	m.begin()
	repo.Commit("master", gittest.Files{"a": "22"})
	m.update()

	assert.EqualValues(t, 2, m.size("a"))
}

func TestARunWhoseCommitsAreLostIsRefusedAndNotMixed(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	site := newSite(t).besideMaster().start()
	m := site.connect(justFiles, repo.Path)
	m.begin()
	repo.Commit("master", gittest.Files{"a": "22"})
	m.update()
	site.stop()
	require.NoError(t, os.RemoveAll(filepath.Join(site.CacheDir, "state", "manifests")))
	m = site.start().connect(justFiles, repo.Path)
	site.relay(bridge.Watch{CannotAsk: true}, justFiles, repo.Path)

	assert.ErrorContains(t, m.find("a"), "are lost from the cache")
	m.tell(bridge.Heard{Kind: bridge.HeardReturned, Minion: "web1", Job: bridge.Job{Funs: []string{"state.apply"}}})
	assert.EqualValues(t, 2, m.size("a"))
}

func TestARefusalThatAShimLeftFailsThatRunAlone(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	site := newSite(t).besideMaster().start()
	site.connect(justFiles, repo.Path).begin()
	site.stop()
	left := filepath.Join(filepath.Dir(site.Socket), bridge.RefusalFile("web1"))
	require.NoError(t, os.WriteFile(left, []byte("it was down"), 0o600))
	m := site.start().connect(justFiles, repo.Path)
	site.relay(bridge.Watch{CannotAsk: true}, justFiles, repo.Path)

	for range 2 {
		assert.EqualError(t, m.find("a"), "the state run on this minion has failed, and gets no more files: it was down")
	}
	assert.NoFileExists(t, left)
	m.tell(bridge.Heard{Kind: bridge.HeardReturned, Minion: "web1", Job: bridge.Job{Funs: []string{"state.apply"}}})
	assert.EqualValues(t, 1, m.size("a"))
}

func TestAMinionIsRefusedAChunkOfAnUnknownDownload(t *testing.T) {
	m := serve(t, "gitfs_remotes: [%q]", gittest.NewRepo(t, gittest.Files{"a": "12345"}).Path)
	find := bridge.Find{Env: "base", Path: "a", Caller: as(bridge.StepFiles), Reader: "web1", Offset: new(int64(3))}

	_, err := bridge.Call[*bridge.File](m.Client, bridge.OpFind, find)
	assert.ErrorContains(t, err, "it is not known which version the earlier chunks came from")

	find.Path = "deleted since"
	_, err = bridge.Call[*bridge.File](m.Client, bridge.OpFind, find)
	assert.ErrorContains(t, err, "it is not known which version", "a miss would end the file")

	find.Path = "another backend's"
	for _, *find.Offset = range []int64{0, 3} {
		assert.Nil(t, call[*bridge.File](m, bridge.OpFind, find))
	}
}

func TestTheBlocksOfOneCompileReadOneCommit(t *testing.T) {
	const config = "ext_pillar: [[%[1]q], [{%[1]q: [name: again]}]]"
	repo := gittest.NewRepo(t, gittest.Files{"top.sls": "1"})
	site := newSite(t).besideMaster().start()
	m := site.connect(config, repo.Path)
	first := call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{})[0]
	repo.Commit("master", gittest.Files{"top.sls": "2"})
	m.updateAll()
	site.restart()
	m = site.connect(config, repo.Path)

	assert.Equal(t, first, call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{Block: 1, Revision: first.Revision})[0])
	assert.NotEqual(t, first.Roots, call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{Block: 1})[0].Roots)
}

func TestEventsTellEachChangeOnceAcrossARestart(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	gone := repo.Commit("gone", gittest.Files{"a": "gone"})
	site := newSite(t).besideMaster().start()
	m := site.connect(justFiles, repo.Path)
	events := func() (all []string) {
		for _, event := range m.watch().Events {
			all = append(all, fmt.Sprint(event.Tag, " ", event.Data["ref"], " ", event.Data["old"], " ", event.Data["new"]))
		}
		return all
	}
	m.update()
	assert.Empty(t, events(), "a first fetch")

	added := repo.Commit("new", gittest.Files{"a": "new"})
	repo.Git("update-ref", "-d", "refs/heads/gone")
	m.update()
	site.restart()
	m = site.connect(justFiles, repo.Path)

	assert.Equal(t, []string{"changed gone " + gone + " <nil>", "changed new <nil> " + added}, events())
	site.restart()
	m = site.connect(justFiles, repo.Path)
	assert.Empty(t, events())
}

func TestAnUpdateWaitsForTheMastersSyncAndReportsItsFailure(t *testing.T) {
	const config = justFiles + "\ngitsnap_auto_sync: true"
	repo := gittest.NewRepo(t, gittest.Files{"_runners/a.py": "1", "_modules/a.py": "1", "_beacons/a.py": ""})
	site := newSite(t).besideMaster().start()
	m, relay := site.connect(config, repo.Path), site.connect(config, repo.Path)
	relay.watch()
	synced := call[bridge.Modules](relay, bridge.OpModules, bridge.Synced{}).Types
	require.Len(t, synced, 2)
	repo.Commit("master", gittest.Files{"_runners/a.py": "2", "_modules/README": "no module"})
	report := make(chan bridge.Report[bridge.Outcome], 1)

	go func() { report <- m.updateAll() }()

	var wanted bridge.Modules
	gittest.Eventually(t, "a change", func() bool {
		wanted = call[bridge.Modules](relay, bridge.OpModules, bridge.Synced{Types: synced})
		return len(wanted.Types) > 0
	})
	assert.Equal(t, []string{"base"}, wanted.Envs)
	assert.NotEqual(t, synced["runners"], only(t, wanted.Types))
	gittest.Eventually(t, "the update", func() bool {
		call[bridge.Modules](relay, bridge.OpModules, bridge.Synced{Types: synced, Error: "disk full"})
		return len(report) > 0
	})
	assert.Equal(t, []string{"the master's modules are not synced: disk full"}, (<-report).Errors)
}
