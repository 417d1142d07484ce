package serve_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

// orchestration runs in the test's own process.
type orchestration struct {
	*daemontest.Fleet
	named bridge.Orchestration
}

func newOrchestration(t *testing.T) orchestration {
	f := daemontest.NewFleet(daemontest.NewSite(t).BesideMaster(), "compile_events: true").WithRelay()
	return orchestration{f, bridge.Orchestration{ID: "o", Fun: "state.orch", PID: os.Getpid()}}
}

func (o orchestration) reads() string { return o.Gets(bridge.Caller{Orchestration: &o.named}) }

func (o orchestration) announce(jid string) {
	step := bridge.Step{Orchestration: o.named, Job: bridge.Job{JID: jid, Funs: []string{"state.apply"}}}
	require.True(o.T, daemontest.Call[bool](o.Master, bridge.OpStep, step))
}

func (o orchestration) run(minion, jid string) string {
	got, end := o.Run(minion, jid, bridge.RunHighstate)
	end(bridge.Result{})
	return got
}

func (o orchestration) step(minion, jid string) string {
	o.announce(jid)
	return o.run(minion, jid)
}

func TestAnOrchestrationKeepsItsRevisionUntilItAsksForAnother(t *testing.T) {
	t.Parallel()
	o := newOrchestration(t)
	assert.Equal(t, "s1 p1", o.reads())
	o.Push("s2", "p2")
	assert.NotNil(t, o.Ask("db1", "f", daemontest.HashOnly).Ticket)

	o.announce("1")
	assert.Nil(t, o.Ask("db1", "f", daemontest.HashOnly).Ticket, "a shim would give it to the step's minions too")
	assert.Equal(t, []string{"s1 p1", "s2 p2"}, []string{o.run("web1", "1"), o.run("web1", "another job")})
	o.Restart()
	o.WithRelay()
	assert.Equal(t, []string{"s1 p1", "s1 p1"}, []string{o.step("web2", "2"), o.reads()})
	local := bridge.Find{Env: "base", Path: "f", IsLocal: true, Caller: bridge.Caller{Orchestration: &o.named}}
	assert.NotEmpty(t, daemontest.Call[*bridge.FileWithChunk](o.Master, bridge.OpFind, local).Apart)

	update := map[string]any{"fileserver": true, "orchestration": o.named, "incidental": true}
	daemontest.Call[any](o.Master, bridge.OpUpdate, update)
	assert.Equal(t, "s1 p1", o.reads())
	update["incidental"] = false
	daemontest.Call[any](o.Master, bridge.OpUpdate, update)
	assert.Empty(t, daemontest.Call[*bridge.FileWithChunk](o.Master, bridge.OpFind, local).Apart)
	o.Push("s3")
	assert.Equal(t, []string{"s2 p2", "s2 p2"}, []string{o.step("web1", "3"), o.reads()})

	require.Len(t, o.Report().Orchestrations, 1)
	daemontest.Call[bool](o.Master, bridge.OpEndOrchestration, o.named)
	assert.Empty(t, o.Report().Orchestrations)
}

func TestARollbackAndATrialReachTheStepsThatHaveNotBegun(t *testing.T) {
	t.Parallel()
	o := newOrchestration(t)
	o.Push("s2")
	o.announce("1")
	got, end := o.Run("web1", "1", bridge.RunHighstate)
	require.Equal(t, "s2 p1", got)
	o.announce("2")
	o.Publish("2", "state.apply", "queued")

	daemontest.Call[daemontest.PinReport](o.Master, bridge.OpRollback, bridge.Rollback{Env: "base", Names: []string{o.States.Path}})
	o.Push("p2")

	assert.Equal(t, "s2 p1", o.On("web1"))
	end(bridge.Result{})
	assert.Equal(t, []string{"s1 p1", "s1 p1"}, []string{o.run("queued", "2"), o.step("web1", "3")})
	o.Push("s3")
	o.Unpin()
	assert.Equal(t, "s1 p1", o.step("web1", "4"))

	daemontest.Branch(o.States, "fix", "s-fix")
	o.Try("fix", "web1")
	daemontest.Branch(o.States, "fix", "s-later")
	o.UpdateAll()
	assert.Equal(t, []string{"s-fix p1", "s-later p2"}, []string{o.step("web1", "5"), o.run("web1", "another job")})
	daemontest.Call[daemontest.PinReport](o.Master, bridge.OpUntry, bridge.Untry{})
	assert.Equal(t, "s1 p1", o.step("web1", "6"))
}

func TestOnlyAPinThatGoesBackReachesAnOrchestrationAndThatEndsWithItsProcess(t *testing.T) {
	t.Parallel()
	o, process := newOrchestration(t), exec.Command("sleep", "600")
	require.NoError(t, process.Start())
	defer func() { _ = process.Process.Kill() }()
	o.named.PID = process.Process.Pid
	first := o.States.Head()
	o.Push("s2")
	require.Equal(t, "s2 p1", o.reads())

	o.Pin(o.Push("s3"))
	assert.Equal(t, "s2 p1", o.reads())
	o.Pin(first)
	assert.Equal(t, "s1 p1", o.reads())

	require.NoError(t, process.Process.Kill())
	gittest.Eventually(t, "its end", func() bool { return len(o.Report().Orchestrations) == 0 })
	_ = process.Wait()
}
