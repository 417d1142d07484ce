package runs_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/runs"
)

// model plays a minion and a master whose events trail. It serves as package serve does.
// A revision is named by the version of its files, and a count of the trials that others have begun.
type model struct {
	*story
	dice *rand.Rand
	log  []string
	// events are on their way to the daemon, and returns on theirs to the bus.
	events, returns []func()
	arriving        []*modelJob
	running         *modelJob
	syncing         *modelJob
	trials          int
	// ran has the revision of each run that has ended.
	ran []string
}

type modelJob struct {
	bridge.Job
	// least and most bound the revision that it is to get, and got is the one that it has.
	least, most, got int
	requests         []string
}

func (m *model) note(format string, args ...any) {
	m.log = append(m.log, fmt.Sprintf("%-50s %s", fmt.Sprintf(format, args...), m.Dump("web1")))
}

func (m *model) name(version int) string { return fmt.Sprint(version, " ", m.trials) }

func versionOf(revision string) int {
	version, _ := strconv.Atoi(strings.Fields(revision)[0])
	return version
}

func agree(lists ...[]runs.Choice) bool {
	all := slices.Concat(lists...)
	return !slices.ContainsFunc(all, func(c runs.Choice) bool {
		return c.Refusal != all[0].Refusal || versionOf(c.Revision) != versionOf(all[0].Revision)
	})
}

// beginTrial also has the minion refresh, unless it is busy.
func (m *model) beginTrial() {
	m.trials++
	replacements := map[string]string{}
	for _, name := range m.ForSteps() {
		replacements[name] = m.name(versionOf(name))
	}
	m.MoveSteps(replacements, m.tick)
	if m.syncing == nil && m.dice.IntN(2) == 0 {
		j, at := &modelJob{Job: bridge.Job{JID: jid(m.tick()), Funs: bridge.RefreshJob}, requests: []string{start, files, files, pillar}}, m.now
		m.syncing, m.events = j, append(m.events, func() { m.Published(j.Job, []string{"web1"}, at) })
		m.note("publish the refresh %s", j.JID)
	}
}

func (m *model) hear(count int) {
	for range min(count, len(m.events)) {
		m.events[0]()
		m.events = m.events[1:]
		m.note("an event is heard")
	}
}

func (m *model) publishRun(isStep bool) {
	j := &modelJob{Job: bridge.Job{JID: jid(m.tick()), Funs: []string{"state.apply"}}, least: m.newest, most: 1 << 30}
	j.requests = [][]string{{start, pillar, files, files}, {start, pillar, files, start, files, pillar, files}}[m.dice.IntN(2)]
	if isStep {
		m.Orchestrate(bridge.Orchestration{ID: "o"}, runs.Process{}, m.name(m.newest), m.dice.IntN(4) == 0, m.now)
		j.least = versionOf(m.Orchestrated("o"))
		j.most = j.least
		m.Announce("o", j.Job, m.now)
	}
	at, isLost := m.tick(), m.dice.IntN(10) == 0
	m.events = append(m.events, func() { m.Published(j.Job, []string{"web1"}, at) })
	if !isLost {
		m.arriving = append(m.arriving, j)
	}
	m.note("publish %s, step %v, on %d, lost %v", j.JID, isStep, j.least, isLost)
}

func (m *model) sendReturn(j *modelJob, isTurnedAway bool) {
	m.note("%s ends, turned away %v", j.JID, isTurnedAway)
	m.returns = append(m.returns, func() {
		at := m.tick()
		m.note("the return of %s", j.JID)
		m.events = append(m.events, func() { m.Returned("web1", j.Job, isTurnedAway, at) })
	})
}

// arrive takes any job, since each starts a process of its own.
func (m *model) arrive() *modelJob {
	i := m.dice.IntN(len(m.arriving))
	j := m.arriving[i]
	m.arriving = slices.Delete(m.arriving, i, i+1)
	if m.running != nil {
		m.sendReturn(j, true)
	} else {
		m.running = j
		m.note("%s begins", j.JID)
	}
	return j
}

func (m *model) ask() {
	id, at := fmt.Sprint("question ", len(m.log)), m.tick()
	var running []bridge.Job
	for len(m.arriving) > 0 && m.dice.IntN(4) > 0 {
		if j := m.arrive(); j != m.running && m.dice.IntN(4) == 0 {
			running = append(running, j.Job) // it is about to be turned away
		}
	}
	for _, j := range []*modelJob{m.running, m.syncing} {
		if j != nil {
			running = append(running, j.Job)
		}
	}
	m.note("asked")
	m.events = append(m.events,
		func() { m.Published(bridge.Job{JID: id, Funs: []string{bridge.Question}}, []string{"web1"}, at) },
		func() { m.Answered("web1", id, running, m.now) })
}

func (m *model) request(of **modelJob) {
	j, newest := *of, runs.Choice{Revision: m.name(m.newest)}
	m.tick()
	caller := m.caller(j.requests[0])
	m.Note(caller, newest.Revision, m.now)
	if m.dice.IntN(30) == 0 {
		m.note("the daemon dies under a request")
		m.restartAfter(0)
		return
	}
	known := m.Choices(caller)
	m.note("%s asks for %s: %v", j.JID, caller.Step, known.Runs)
	if !agree(known.Runs, known.Unsure, known.Others, []runs.Choice{newest}) {
		m.hear(len(m.events))
		known = m.Choices(caller)
	}
	isSure := known.Doubted.IsZero() || agree(known.Runs, known.Unsure, []runs.Choice{newest})
	for tries := 0; caller.Step != start && tries < 20 && (!agree(known.Runs) || !isSure && m.dice.IntN(2) == 0); tries++ {
		m.ask()
		m.hear(len(m.events))
		known = m.Choices(caller)
	}
	if caller.Step != start {
		served := append(known.Runs, newest)[0]
		if !agree(known.Runs, known.Unsure, known.Others) {
			m.Overrule(caller, served.Revision)
		}
		got := versionOf(served.Revision)
		m.note("it gets %v", known.Runs)
		isRight := agree(known.Runs) && served.Refusal == "" && j.least <= got && got <= j.most && (j.got == 0 || j.got == got)
		require.True(m.t, isRight || j == m.syncing, strings.Join(m.log[max(0, len(m.log)-45):], "\n"))
		j.got = got
		for _, alike := range append(known.Runs, served) {
			m.Use("web1", alike.Revision, runs.Read{Commit: strconv.Itoa(versionOf(alike.Revision)), Path: "top.sls", Env: "base"})
		}
	}
	if j.requests = j.requests[1:]; len(j.requests) == 0 {
		if *of = nil; j.most > 0 {
			m.ran = append(m.ran, strconv.Itoa(j.got))
		}
		m.sendReturn(j, false)
	}
}

func (m *model) play() {
	switch n := m.dice.IntN(100); {
	case n < 8:
		m.publishRun(n < 4)
	case n < 18:
		m.push()
		m.note("push %d", m.newest)
	case n < 20 && m.running != nil:
		m.note("%s dies", m.running.JID)
		m.running = nil
	case n < 22:
		m.note("the daemon is replaced")
		m.restartAfter(0)
	case n < 25:
		m.ask()
	case n < 40 && len(m.arriving) > 0:
		m.arrive()
	case n < 50 && len(m.returns) > 0:
		m.returns[0]()
		m.returns = m.returns[1:]
	case n < 65:
		m.hear(1)
	case n < 68:
		m.beginTrial()
	case n < 76 && m.syncing != nil:
		m.request(&m.syncing)
	case m.running != nil:
		m.request(&m.running)
	}
}

func TestEachRunGetsOneRevisionAndAStepItsOrchestrations(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{story: newStory(t), dice: rand.New(rand.NewPCG(seed, 0))}
			m.step = 10 * time.Millisecond
			for range 200 {
				m.play()
			}
			m.running = nil
			m.ask()
			m.hear(len(m.events))
			var reported []string
			for _, run := range append(m.takeEnded(m.now.Add(timeout)), m.Unfinished()["web1"]) {
				reported = append(reported, run.Reads[""][""]["base"])
			}
			require.Subset(t, reported, m.ran, strings.Join(m.log, "\n"))
		})
	}
}
