package events_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestAMinionIsRefreshedAfterItsRunAndWhenItIsBack(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t)
	f := daemontest.NewFleet(site, "compile_events: true")
	daemontest.Branch(f.States, "fix", "s-fix")
	assert.Equal(t, []string{"busy", "down"}, f.Try("fix", "busy", "down").Unrefreshed)
	site.BesideMaster()
	f.Restart()
	_, end := f.Run("busy", "1", bridge.RunHighstate)
	answers := func(minion string) {
		f.Tell(bridge.Heard{Kind: bridge.HeardReturned, Minion: minion, Job: bridge.Job{Funs: bridge.RefreshJob}})
	}

	work := f.Watch()
	assert.ElementsMatch(t, []string{"busy", "down"}, work.Flush)
	assert.Equal(t, []string{"down"}, work.Refresh)
	end(bridge.Result{})
	work = f.Watch()
	assert.Equal(t, [][]string{{"busy"}, {"busy"}}, [][]string{work.Flush, work.Refresh})
	answers("busy")
	f.Tell(bridge.Heard{Kind: bridge.HeardRestarted, Minion: "down"})
	assert.Equal(t, []string{"down"}, f.Watch().Refresh)
	f.Restart()
	assert.Equal(t, []string{"down"}, f.Watch().Refresh)

	// The trial ends while that job is on its way, so its return settles nothing.
	other := daemontest.Fleet{Site: site, States: f.States, Pillar: f.Pillar, Options: f.Options}
	other.Connect()
	go func() { _, _ = bridge.Call[any](other.Client, bridge.OpUntry, bridge.Untry{Minions: []string{"down"}}) }()
	gittest.Eventually(t, "the end", func() bool { work = f.Watch(); return len(work.Flush) > 0 })
	assert.Empty(t, work.Refresh)
	answers("down")
	assert.Equal(t, []string{"down"}, f.Watch().Refresh)
}
