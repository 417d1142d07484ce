package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const withEngine = "engines: [gitsnap]\ngitfs_remotes: [%q]"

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
		work = call[bridge.Work](m, bridge.OpWatch, nil)
		return isIt(work)
	})
	return work
}

func hasMark(work bridge.Work) bool { return work.Mark != 0 }

func TestAnOutdatedAnswerWaitsUntilTheEngineHasCaughtUp(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1", "same": "same"})
	site := newSite(t).start()
	worker := site.connect(withEngine, repo.Path)
	worker.begin()
	repo.Commit("master", gittest.Files{"a": "22"})
	worker.update()
	site.restart()
	worker, engine := site.connect(withEngine, repo.Path), site.connect(withEngine, repo.Path)

	worker.size("same")
	call[bridge.Listing](worker, bridge.OpList, bridge.List{Env: "base", Caller: as(bridge.StepFiles)})
	assert.Zero(t, call[bridge.Work](engine, bridge.OpWatch, nil).Mark, "equal answers put nothing on the bus")

	for _, hasReturned := range []bool{false, true} {
		answer := make(chan int64)
		go func() { answer <- worker.size("a") }()
		mark := engine.awaitWork("a mark", hasMark).Mark
		if hasReturned {
			call[bool](engine, bridge.OpNews, bridge.News{
				Kind: bridge.NewsReturned, Minions: []string{"web1"}, At: float64(time.Now().Unix() + 1),
				Job: bridge.Job{Funs: []string{"state.apply"}},
			})
		}
		call[bool](engine, bridge.OpNews, bridge.News{Kind: bridge.NewsMark, Mark: mark})
		assert.Equal(t, map[bool]int64{false: 1, true: 2}[hasReturned], <-answer)
	}
}

func TestANewRunGetsTheNewestEvenIfItsStartHoldsUpTheMinionsAnswer(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	site := newSite(t).start()
	worker, engine := site.connect(withEngine, repo.Path), site.connect(withEngine, repo.Path)
	worker.begin()
	worker.size("a")
	repo.Commit("master", gittest.Files{"a": "22"})
	repo.Commit("new", gittest.Files{"a": ""})
	worker.update()
	envs := make(chan []string)

	go func() { envs <- call[[]string](worker, bridge.OpEnvs, bridge.Envs{Caller: as(bridge.StepStart)}) }()
	call[bool](engine, bridge.OpNews, bridge.News{Kind: bridge.NewsMark, Mark: engine.awaitWork("a mark", hasMark).Mark})
	engine.awaitWork("a question", func(work bridge.Work) bool { return len(work.Ask) > 0 })
	jid := strings.Replace(time.Now().UTC().Format("20060102150405.000000"), ".", "", 1)
	assert.Equal(t, []string{"base", "new"}, <-envs)
	call[bool](engine, bridge.OpNews, bridge.News{Kind: bridge.NewsRunning, Minions: []string{"web1"}, Job: bridge.Job{JID: jid}})

	assert.EqualValues(t, 2, worker.size("a"))
	assert.Contains(t, call[bridge.Report[bridge.Status]](worker, bridge.OpStatus, nil).Runs, "web1", "on a lease of its own")
}

func TestWithoutTheEngineNoRunIsHeld(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	m := serve(t, "gitfs_remotes: [%q]", repo.Path)
	m.begin()
	repo.Commit("master", gittest.Files{"a": "22"})
	m.update()

	assert.EqualValues(t, 2, m.size("a"))
}

func TestARunWhoseCommitsAreLostIsRefusedAndNotMixed(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	site := newSite(t).start()
	m := site.connect(withEngine, repo.Path)
	m.begin()
	repo.Commit("master", gittest.Files{"a": "22"})
	m.update()
	site.stop()
	require.NoError(t, os.RemoveAll(filepath.Join(site.CacheDir, "state", "manifests")))
	m = site.start().connect(withEngine, repo.Path)
	engine := site.connect(withEngine, repo.Path)
	answer := make(chan error)

	go func() {
		_, err := bridge.Call[*bridge.File](m.Client, bridge.OpFind, bridge.Find{Env: "base", Path: "a", Caller: as(bridge.StepFiles)})
		answer <- err
	}()

	call[bool](engine, bridge.OpNews, bridge.News{Kind: bridge.NewsMark, Mark: engine.awaitWork("a mark", hasMark).Mark})
	assert.ErrorContains(t, <-answer, "are lost from the cache")
	assert.EqualValues(t, 2, m.size("a"))
}

func TestAMinionIsRefusedAChunkOfAnUnknownDownload(t *testing.T) {
	m := serve(t, "gitfs_remotes: [%q]", gittest.NewRepo(t, gittest.Files{"a": "12345"}).Path)
	find := bridge.Find{Env: "base", Path: "a", Caller: as(bridge.StepFiles), Reader: "web1", Offset: new(int64(3))}

	_, err := bridge.Call[*bridge.File](m.Client, bridge.OpFind, find)
	assert.ErrorContains(t, err, "it is not known which version the earlier chunks came from")

	find.Path = "another backend's"
	assert.Nil(t, call[*bridge.File](m, bridge.OpFind, find))
}

func TestTheBlocksOfOneCompileReadOneCommit(t *testing.T) {
	const config = "ext_pillar: [[%[1]q], [{%[1]q: [name: again]}]]"
	repo := gittest.NewRepo(t, gittest.Files{"top.sls": "1"})
	site := newSite(t).start()
	m := site.connect(config, repo.Path)
	first := call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{})[0]
	repo.Commit("master", gittest.Files{"top.sls": "2"})
	m.updateAll()
	site.restart()
	m = site.connect(config, repo.Path)

	assert.Equal(t, first, call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{Block: 1, Generation: first.Generation})[0])
	assert.NotEqual(t, first.Roots, call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{Block: 1})[0].Roots)
}

func TestEventsTellEachChangeOnceAcrossARestart(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	gone := repo.Commit("gone", gittest.Files{"a": "gone"})
	site := newSite(t).start()
	m := site.connect(withEngine, repo.Path)
	events := func() (all []string) {
		for _, event := range call[bridge.Work](m, bridge.OpWatch, nil).Events {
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
	m = site.connect(withEngine, repo.Path)

	assert.Equal(t, []string{"changed gone " + gone + " <nil>", "changed new <nil> " + added}, events())
	site.restart()
	m = site.connect(withEngine, repo.Path)
	assert.Empty(t, events())
}

func TestAnUpdateWaitsForTheMastersSyncAndReportsItsFailure(t *testing.T) {
	const config = withEngine + "\ngitsnap_auto_sync: true"
	repo := gittest.NewRepo(t, gittest.Files{"_runners/a.py": "1", "_modules/a.py": "1", "_beacons/a.py": ""})
	site := newSite(t).start()
	m, engine := site.connect(config, repo.Path), site.connect(config, repo.Path)
	call[bridge.Work](engine, bridge.OpWatch, nil)
	synced := call[bridge.Modules](engine, bridge.OpModules, bridge.Synced{}).Types
	require.Len(t, synced, 2)
	repo.Commit("master", gittest.Files{"_runners/a.py": "2", "_modules/README": "no module"})
	report := make(chan bridge.Report[bridge.Outcome], 1)

	go func() { report <- m.updateAll() }()

	var wanted bridge.Modules
	gittest.Eventually(t, "a change", func() bool {
		wanted = call[bridge.Modules](engine, bridge.OpModules, bridge.Synced{Types: synced})
		return len(wanted.Types) > 0
	})
	assert.Equal(t, []string{"base"}, wanted.Envs)
	assert.NotEqual(t, synced["runners"], only(t, wanted.Types))
	gittest.Eventually(t, "the update", func() bool {
		call[bridge.Modules](engine, bridge.OpModules, bridge.Synced{Types: synced, Error: "disk full"})
		return len(report) > 0
	})
	assert.Equal(t, []string{"the master's modules are not synced: disk full"}, (<-report).Errors)
}
