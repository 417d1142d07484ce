package lease_test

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
	"gitsnap/internal/lease"
	"gitsnap/internal/store"
)

const timeout = time.Minute

// story is one minion and a clock, which each event moves on by a second.
type story struct {
	*lease.Runs
	t      *testing.T
	dir    store.Dir
	now    time.Time
	skew   time.Duration
	newest int
}

func newStory(t *testing.T) *story {
	s := &story{t: t, dir: store.Dir(t.TempDir()), now: time.Now(), newest: 1}
	s.restartAfter(0)
	return s
}

func (s *story) tick() time.Time {
	s.now = s.now.Add(time.Second)
	return s.now
}

func (s *story) restartAfter(pause time.Duration) {
	if s.Runs != nil {
		s.wait(0)
		s.Close()
	}
	s.Runs = lease.OpenRuns(s.dir)
	s.t.Cleanup(s.Close)
	s.wait(pause)
}

func (s *story) wait(pause time.Duration) map[string]bool {
	s.now = s.now.Add(pause)
	held, err := s.Sweep(s.now, timeout)
	require.NoError(s.t, err)
	return held
}

func (s *story) push() { s.newest++ }

func (s *story) caller(step string) bridge.Caller {
	return bridge.Caller{Minion: "web1", Step: step, Clock: s.now.Add(s.skew).Unix()}
}

// gets makes a request of each step, and checks the generation of the last.
func (s *story) gets(want int, steps ...string) {
	s.t.Helper()
	var got string
	for _, step := range steps {
		s.tick()
		got, _ = s.Serve(s.caller(step), fmt.Sprint(s.newest), s.now)
	}
	assert.Equal(s.t, fmt.Sprint(want), got)
}

func jid(at time.Time) string {
	return strings.Replace(at.UTC().Format("20060102150405.000000"), ".", "", 1)
}

func (s *story) publish(fun string) bridge.Job {
	job := bridge.Job{JID: jid(s.tick()), Funs: strings.Split(fun, ",")}
	s.Published(job, []string{"web1", "web2"}, s.now)
	return job
}

func (s *story) local(fun string) bridge.Job {
	s.tick()
	return bridge.Job{JID: jid(s.tick().Add(s.skew)), Funs: []string{fun}, Local: true}
}

func (s *story) returns(job bridge.Job) { s.Returned("web1", job, false, s.tick()) }

// answers checks that the minion is asked, and has it name these jobs.
func (s *story) answers(running ...bridge.Job) {
	s.t.Helper()
	assert.Equal(s.t, []string{"web1"}, s.Due(s.tick(), timeout))
	s.Answered("web1", jid(s.now), running, s.now)
}

func (s *story) ended() (all []string) {
	for _, run := range s.TakeEnded(s.now.Add(timeout)) {
		all = append(all, strings.TrimSpace(run.Fun+" "+run.How))
	}
	return all
}

const (
	start  = bridge.StepStart
	pillar = bridge.StepPillar
	files  = bridge.StepFiles
)

// running returns a story in which a published run has begun on 1, and 2 is the newest.
func running(t *testing.T) (*story, bridge.Job) {
	s := newStory(t)
	job := s.publish("state.apply")
	s.gets(1, start, pillar, files)
	s.push()
	return s, job
}

func TestARunKeepsItsGenerationUntilItReturns(t *testing.T) {
	s, job := running(t)
	for _, fun := range []string{"test.ping", "saltutil.find_job", "cp.get_file_str", "state.running"} {
		s.returns(s.publish(fun))
	}
	assert.Empty(t, s.Due(s.now, timeout), "nothing was in doubt")
	s.returns(s.publish("state.sls_exists"))
	s.Returned("web1", s.publish("state.apply"), true, s.tick())
	s.Returned("web1", s.local("state.apply"), true, s.tick())
	s.Returned("web2", job, false, s.tick())

	s.gets(1, start, pillar, files)
	other, _ := s.Serve(bridge.Caller{Minion: "db1", Step: files}, "2", s.now)
	assert.Equal(t, "2", other)

	s.returns(job)
	s.gets(2, files)
	assert.Equal(t, []string{"state.apply returned"}, s.ended())
}

func TestAPublishedRunBeginsWithItsFirstRequestOfAnyKind(t *testing.T) {
	s := newStory(t)
	s.publish("test.ping,state.single")
	s.gets(1, files)
	s.push()
	s.gets(1, pillar, files)
}

func TestSaltCallKeepsToThePillarThatItBeganWith(t *testing.T) {
	s := newStory(t)
	s.gets(1, pillar)
	s.Use("web1", lease.Pillar, "data", "master", "abc")
	s.push()
	s.restartAfter(0)
	s.gets(1, start, bridge.StepEnvs, files, pillar)

	s.returns(s.local("state.apply"))
	assert.Equal(t, bridge.Commits{"pillar": {"data": {"master": "abc"}}}, s.TakeEnded(s.now)[0].Commits)
	s.gets(2, start, files)
}

func TestNoOtherJobKeepsToAnEarlierPillar(t *testing.T) {
	for name, begin := range map[string]func(*story){
		"a scheduled run":  func(s *story) { s.gets(2, start, pillar) },
		"a published sync": func(s *story) { s.publish("saltutil.sync_all"); s.gets(2, start) },
		"much later":       func(s *story) { s.wait(timeout); s.gets(2, start) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t)
			s.gets(1, pillar)
			s.push()
			begin(s)
			s.gets(2, files)
		})
	}
}

func TestALateReturnDoesNotEndANewerLease(t *testing.T) {
	s := newStory(t)
	earlier, fired := s.local("state.apply"), s.now
	s.gets(1, start, pillar, files)
	s.push()

	s.Returned("web1", earlier, false, fired)

	s.gets(1, files)
}

func TestASyncEndsItsOwnLeaseAndNotThatOfARunBesideIt(t *testing.T) {
	s := newStory(t)
	sync := s.publish("saltutil.sync_all")
	s.gets(1, start, files)
	s.returns(sync)
	s.push()
	s.gets(2, files)
	assert.Empty(t, s.ended(), "a sync is no run")

	// A reactor syncs a minion that has startup_states.
	sync = s.publish("saltutil.sync_all")
	s.gets(2, start, start, pillar, files)
	s.push()
	s.returns(sync)
	s.answers(bridge.Job{JID: "req", Funs: []string{"state.highstate"}})
	s.gets(2, files)
}

func TestARunDoesNotSettleForTheCommitsOfASync(t *testing.T) {
	s := newStory(t)
	sync := s.publish("saltutil.sync_all")
	s.gets(1, start, files)
	s.push()
	run := s.publish("state.apply")

	require.True(t, s.Peek(s.caller(start), s.now).OnlyMinionKnows)
	settled := s.Doubt("web1", s.now)
	require.False(t, settled())
	s.answers(sync, run)

	assert.True(t, settled())
	s.gets(2, start)
	s.push()
	s.returns(sync)
	s.gets(2, files)
}

func TestAQueuedRunThatOvertakesTheReturnKeepsItsCommits(t *testing.T) {
	s := newStory(t)
	first := s.publish("state.apply")
	s.gets(1, start, files)
	second := s.publish("state.apply")
	s.gets(1, start, pillar)
	s.push()

	s.returns(first)
	s.answers(second)
	s.gets(1, files)

	s.returns(second)
	s.gets(2, files)
	assert.Len(t, s.ended(), 2)
}

func TestAnUnpublishedReturnBesideAPublishedRunIsCheckedWithTheMinion(t *testing.T) {
	s, job := running(t)
	s.returns(s.local("state.sls_exists"))
	s.answers(job)
	s.gets(1, files)

	// The published job never arrived, and the lease was the scheduled run's.
	s.returns(s.local("state.highstate"))
	s.answers()
	s.gets(2, files)
	assert.Equal(t, []string{"state.highstate gone"}, s.ended())
}

// A minion stops listing a job before it sends the return.
func TestAReturnThatFollowsTheMinionsAnswerStillCounts(t *testing.T) {
	t.Run("of a published run", func(t *testing.T) {
		s, job := running(t)
		s.Restarted(nil)
		s.answers()
		s.gets(2, files)
		assert.Empty(t, s.TakeEnded(s.now))
		s.returns(job)
		assert.Equal(t, []string{"state.apply returned"}, s.ended())
	})
	t.Run("of salt-call", func(t *testing.T) {
		s := newStory(t)
		job := s.local("state.apply")
		s.gets(1, pillar, start, files)
		s.Restarted(nil)
		s.answers()
		s.returns(job)
		assert.Equal(t, []string{"state.apply returned"}, s.ended())
	})
	t.Run("and does not end the next run", func(t *testing.T) {
		s, job := running(t)
		s.Restarted(nil)
		s.answers()
		s.gets(2, start, files)
		s.push()
		s.returns(job)
		s.gets(2, files)
		assert.Equal(t, []string{"state.apply returned"}, s.ended())
	})
	t.Run("unlike another run's", func(t *testing.T) {
		s, _ := running(t)
		s.Restarted(nil)
		s.answers()
		next := s.publish("state.highstate")
		s.gets(2, start)
		s.returns(next)
		assert.Equal(t, []string{"state.apply gone", "state.highstate returned"}, s.ended())
	})
}

func TestASilentRunLivesWhileItsMinionSaysSo(t *testing.T) {
	s, job := running(t)
	for range 240 {
		assert.Equal(t, map[string]bool{"1": true}, s.wait(10*time.Second))
		s.answers(job)
	}
	s.gets(1, files)

	s.wait(timeout - time.Second)
	assert.Empty(t, s.ended())
	assert.Empty(t, s.wait(time.Second))
	assert.Equal(t, []string{"state.apply lost"}, s.ended())
	s.gets(2, files)
}

func TestARunThatNeverReturnsIsToldFromTheNextByTheMinionsOwnClock(t *testing.T) {
	for _, skew := range []time.Duration{-4 * time.Minute, 0, 4 * time.Minute} {
		s := newStory(t)
		s.skew = skew
		first := s.local("state.apply")
		s.gets(1, start, pillar, files)
		s.push()
		s.Doubt("web1", s.now)
		s.answers(first)
		s.gets(1, files)

		second := s.local("state.apply")
		s.Doubt("web1", s.now)
		s.answers(second)
		s.gets(2, start, pillar, files)
	}
}

func TestARunThatBeginsInTheSecondOfTheLastOnesNestedCallGetsTheNewest(t *testing.T) {
	s := newStory(t)
	s.now = s.now.Truncate(time.Second)
	first := s.local("state.apply")
	s.gets(1, start, pillar, files)
	s.push()
	s.Doubt("web1", s.now)
	s.answers(first)
	s.gets(1, start)

	second := bridge.Job{JID: jid(s.now.Add(600 * time.Millisecond)), Funs: first.Funs, Local: true}
	s.Doubt("web1", s.tick())
	s.answers(second)

	s.gets(2, start, pillar, files)
}

func TestARunThatJoinedForWantOfAnAnswerKeepsItsCommitsAndItsMinionIsWaitedForAgain(t *testing.T) {
	s := newStory(t)
	first := s.local("state.apply")
	s.gets(1, start, pillar, files)
	s.push()
	s.Doubt("web1", s.now)
	s.answers(first)
	second := s.local("state.apply")
	s.Doubt("web1", s.now)
	question := jid(s.tick())
	s.Mute("web1")
	s.gets(1, start, pillar)
	require.False(t, s.Peek(s.caller(start), s.now).OnlyMinionKnows)

	s.Answered("web1", question, []bridge.Job{second}, s.tick())

	assert.True(t, s.Peek(s.caller(start), s.now).OnlyMinionKnows)
	s.answers(second)
	s.gets(1, files)
}

func TestARequestWaitsForTheMinionOnlyIfItMayBeginAJobThatNoEventAnnounces(t *testing.T) {
	waits := func(s *story, step string, after time.Duration) bool {
		return s.Peek(s.caller(step), s.now.Add(after)).OnlyMinionKnows
	}
	published, _ := running(t)
	assert.False(t, waits(published, start, time.Minute), "a nested call")

	local := newStory(t)
	local.gets(1, start, pillar, files)
	assert.True(t, waits(local, start, 0))
	assert.True(t, waits(local, pillar, 5*time.Second), "salt-call after Ctrl-C")
	assert.False(t, waits(local, pillar, 0))
	assert.False(t, waits(local, files, time.Minute))
}

func TestOtherJobsCannotKeepALeaseBusyForEver(t *testing.T) {
	s, _ := running(t)
	for len(s.Due(s.now, timeout)) == 0 {
		s.gets(1, files)
		require.Less(t, time.Until(s.now), 2*timeout)
	}
}

func TestAnAnswerFromBeforeTheRunEndsNothing(t *testing.T) {
	s := newStory(t)
	asked := jid(s.tick())
	s.gets(1, start)
	s.push()
	s.Answered("web1", asked, nil, s.tick())
	s.gets(1, files)
}

func TestWhatMayHaveEndedARunHasItsMinionAsked(t *testing.T) {
	for name, event := range map[string]func(*story){
		"kill_job":         func(s *story) { s.returns(s.publish("saltutil.kill_job")) },
		"another run":      func(s *story) { s.publish("state.apply") },
		"a minion's start": func(s *story) { s.Restarted([]string{"web1"}) },
		"an engine's":      func(s *story) { s.Restarted(nil) },
		"a daemon's":       func(s *story) { s.restartAfter(time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := running(t)
			event(s)
			s.gets(1, files)
			s.answers()
			s.gets(2, files)
			assert.Equal(t, []string{"state.apply gone"}, s.ended())
		})
	}
}

func TestNoLeaseOutlastsALongStop(t *testing.T) {
	s, _ := running(t)
	s.restartAfter(time.Hour)
	s.gets(2, files)
}

func TestAJobThatNeverArrivesIsForgotten(t *testing.T) {
	s := newStory(t)
	s.publish("state.apply")
	s.wait(timeout)
	s.gets(1, files)
	s.push()
	s.gets(2, files)
}

func TestATornJournalLosesOnlyItsLastLine(t *testing.T) {
	s, _ := running(t)
	path := filepath.Join(string(s.dir), "runs.jsonl")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(content, `{"f":1,"k":"web1","v":{"lea`...), 0o600))

	s.restartAfter(0)

	s.gets(1, files)
}
