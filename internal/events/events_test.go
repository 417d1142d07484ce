package events_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestEventsTellEachChangeOnceAcrossARestart(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	gone := repo.Commit("gone", gittest.Files{"a": "gone"})
	site := daemontest.NewSite(t).BesideMaster().Start()
	m := site.Connect(daemontest.JustFiles, repo.Path)
	events := func() (all []string) {
		for _, event := range m.Watch().Events {
			all = append(all, fmt.Sprint(event.Tag, " ", event.Data["ref"], " ", event.Data["old"], " ", event.Data["new"]))
		}
		return all
	}
	m.Update()
	assert.Empty(t, events(), "a first fetch")

	added := repo.Commit("new", gittest.Files{"a": "new"})
	repo.Git("update-ref", "-d", "refs/heads/gone")
	m.Update()
	site.Restart()
	m = site.Connect(daemontest.JustFiles, repo.Path)

	assert.Equal(t, []string{"changed gone " + gone + " <nil>", "changed new <nil> " + added}, events())
	site.Restart()
	m = site.Connect(daemontest.JustFiles, repo.Path)
	assert.Empty(t, events())
}

func TestAnUpdateWaitsForTheMastersSyncAndReportsItsFailure(t *testing.T) {
	const config = daemontest.JustFiles + "\ngitsnap_auto_sync: true"
	repo := gittest.NewRepo(t, gittest.Files{"_runners/a.py": "1", "_modules/a.py": "1", "_beacons/a.py": ""})
	site := daemontest.NewSite(t).BesideMaster().Start()
	m, relay := site.Connect(config, repo.Path), site.Connect(config, repo.Path)
	relay.Watch()
	synced := daemontest.Call[bridge.Modules](relay, bridge.OpModules, bridge.Synced{}).Types
	require.Len(t, synced, 2)
	repo.Commit("master", gittest.Files{"_runners/a.py": "2", "_modules/README": "no module"})
	report := make(chan bridge.Report[bridge.Outcome], 1)

	go func() { report <- m.UpdateAll() }()

	var wanted bridge.Modules
	gittest.Eventually(t, "a change", func() bool {
		wanted = daemontest.Call[bridge.Modules](relay, bridge.OpModules, bridge.Synced{Types: synced})
		return len(wanted.Types) > 0
	})
	assert.Equal(t, []string{"base"}, wanted.Envs)
	assert.NotEqual(t, synced["runners"], daemontest.Only(t, wanted.Types))
	gittest.Eventually(t, "the update", func() bool {
		daemontest.Call[bridge.Modules](relay, bridge.OpModules, bridge.Synced{Types: synced, Error: "disk full"})
		return len(report) > 0
	})
	assert.Equal(t, []string{"the master's modules are not synced: disk full"}, (<-report).Errors)
}
