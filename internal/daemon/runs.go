package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/runs"
	"gitsnap/internal/view"
)

// A request that waits for its minion's answer blocks one of the master's workers, and the answer may be queued behind
// it. So the waits count from the event that raised the doubt, which a whole fleet shares, and not from each request.
const (
	// answerTime is what a minion takes to send its answer.
	answerTime = 3 * time.Second
	// askAgain is how often a waiting request has the question repeated, so that an answer comes through another worker.
	askAgain = 250 * time.Millisecond
	// restFactor is how much longer than a wait that was not needed the pause after it lasts.
	restFactor = 10
)

var (
	errNoRelay = errors.New("a commit has landed, and without the relay's events it cannot be told whether this minion's state run is over. " +
		"Run the job again, and look for the relay's error in the master's log")
	errNoAnswer = errors.New("a commit has landed during a state run on this minion that has not returned, " +
		"and the minion has not said whether this job is that run or a new one. Run the job again")
)

// differs reports whether two generations answer the request in hand differently.
type differs func(a, b *generation) bool

// decision is the choice of a generation for one request of a minion.
type decision struct {
	*session
	caller  bridge.Caller
	newest  runs.Choice
	differs differs
	// compared holds whether each generation differs from the first that was compared with it.
	compared map[[2]string]bool
}

// tracksRuns is false without a master, since no event would end a run.
func (s *session) tracksRuns() bool {
	return s.daemon.Identity.MasterPID != 0 && !s.config.OnDemand && !s.config.OneRun
}

func (s *session) master() runs.Master {
	return runs.Master{HidesStarts: len(s.config.Fileserver.Remotes) == 0, HidesCompiles: s.config.HidesCompiles, Timeout: s.config.HoldTimeout}
}

// generationsFor returns the generation of the caller's run, or else the newest. If it returns several, it is
// not known which run the request belongs to. They then give the same answer, unless that is a list of environments.
func (s *session) generationsFor(caller bridge.Caller, differ differs) ([]*generation, error) {
	if caller.Minion == "" || !s.tracksRuns() {
		return []*generation{s.current()}, nil
	}
	// A lease takes every remote, whichever this request needs.
	s.awaitWarm(everyRemote)
	all, now := s.daemon.holds.runs, time.Now()
	d := &decision{session: s, caller: caller, newest: runs.Choice{Revision: s.nameOf(s.current())}, differs: differ}
	all.Configure(s.master())
	s.daemon.takeRefusal(caller.Minion)
	all.Note(caller, d.newest.Revision, now)
	claims, err := d.decide()
	if err != nil {
		return nil, err
	}
	var generations []*generation
	for _, claim := range claims {
		if claim.Refusal != "" {
			s.daemon.holds.fail(caller.Minion, claim.Refusal, now) // so that the next error does not quote this one
			return nil, fmt.Errorf("the state run on this minion has failed, and gets no more files: %s", claim.Refusal)
		}
		g := s.named(claim.Revision)
		if g == nil {
			return nil, errors.New("the commits that the state run on this minion began with are lost from the cache. Run the job again")
		}
		generations = append(generations, g)
	}
	return generations, nil
}

// decide waits only for what could change the answer.
func (d *decision) decide() ([]runs.Choice, error) {
	p := d.prospect()
	// Whoever saw a run return may already be waiting for the next job's answer.
	if !d.agree(p.Runs, p.Unsure, p.Others, []runs.Choice{d.newest}) {
		if !d.daemon.catchUp() {
			return nil, errNoRelay
		}
		p = d.prospect()
	}
	switch {
	case !d.isClear(p) || d.isSure(p):
	case len(p.Runs) == 0 && d.daemon.holds.unanswered.isOver():
		// If there is a run after all, the newest commits would mix it.
		began := time.Now()
		p, _ = d.ask(p, d.daemon.AnswerWait/2, d.isSure)
		if !d.isSure(p) {
			d.daemon.holds.unanswered.take(restFactor * time.Since(began))
		}
	case len(p.Runs) > 0 && d.daemon.holds.needless.isOver():
		began, before := time.Now(), p
		p, _ = d.ask(p, answerTime, d.isSure)
		if slices.Equal(p.Runs, before.Runs) {
			d.daemon.holds.needless.take(restFactor * time.Since(began))
		}
	}
	p, err := d.clarify(p)
	if err != nil {
		return nil, err
	}
	if len(p.Runs) == 0 {
		p.Runs = []runs.Choice{d.newest}
	}
	if !d.isForEnvs() && !d.agree(p.Runs, p.Unsure, p.Others) {
		d.daemon.holds.runs.Overrule(d.caller, p.Runs[0].Revision)
	}
	return p.Runs, nil
}

// clarify finds out which of several runs is asking. The answer may be queued behind this very request. So
// a request that has waited in vain is put off, if it can be, and comes again from the end of the queue.
func (d *decision) clarify(p runs.Choices) (runs.Choices, error) {
	if d.isClear(p) {
		return p, nil
	}
	p, isPublished := d.ask(p, answerTime, d.isClear)
	// Environments can be listed for every outcome. The minion has had time to send its answer, so that is ahead of the job's next request.
	if d.isClear(p) || d.isForEnvs() && isPublished {
		return p, nil
	}
	if d.daemon.holds.runs.PutOff(d.caller) {
		return p, bridge.ErrNotYet
	}
	if !d.isForEnvs() {
		p, _ = d.ask(p, d.daemon.AnswerWait, d.isClear)
	}
	if !d.isForEnvs() && !d.isClear(p) {
		return p, errNoAnswer
	}
	return p, nil
}

func (d *decision) isForEnvs() bool {
	return d.caller.Step == bridge.StepStart || d.caller.Step == bridge.StepEnvs
}

func (d *decision) prospect() runs.Choices { return d.daemon.holds.runs.Choices(d.caller) }

// isClear is false if the answer depends on which of several runs is asking.
func (d *decision) isClear(p runs.Choices) bool { return d.agree(p.Runs) }

// isSure is false while the minion's word could give another job another answer.
func (d *decision) isSure(p runs.Choices) bool {
	return p.Doubted.IsZero() || d.agree(p.Runs, p.Unsure, []runs.Choice{d.newest})
}

// ask waits for the minion's answer until that has settled the matter, or the question has been out for too long.
func (d *decision) ask(p runs.Choices, patience time.Duration, isSettled func(runs.Choices) bool) (_ runs.Choices, isPublished bool) {
	daemon, doubted := d.daemon, p.Doubted
	hasSettled := func() bool {
		p = d.prospect()
		return isSettled(p)
	}
	for {
		published, canAsk := daemon.holds.runs.Ask(d.caller.Minion, doubted)
		daemon.changed.raise()
		left := time.Until(cmp.Or(published, doubted).Add(patience))
		if !canAsk || left <= 0 || daemon.ctx.Err() != nil || daemon.changed.await(daemon.ctx, min(left, askAgain), hasSettled) {
			return p, !published.IsZero()
		}
	}
}

// agree reports whether all claims give the request the same answer.
func (d *decision) agree(lists ...[]runs.Choice) bool {
	claims := slices.Concat(lists...)
	return !slices.ContainsFunc(claims, func(claim runs.Choice) bool {
		return claim.Refusal != claims[0].Refusal || claim.Revision != claims[0].Revision && d.differ(claims[0].Revision, claim.Revision)
	})
}

func (d *decision) differ(a, b string) bool {
	if d.compared == nil {
		d.compared = map[[2]string]bool{}
	}
	result, isKnown := d.compared[[2]string{a, b}]
	if !isKnown {
		first, second := d.named(a), d.named(b)
		result = first == nil || second == nil || d.differs(first, second)
		d.compared[[2]string{a, b}] = result
	}
	return result
}

// rest keeps the waits that no known run depends on from taking more than a small share of the workers' time.
type rest struct {
	mu    sync.Mutex
	until time.Time
}

func (r *rest) isOver() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Now().After(r.until)
}

func (r *rest) take(pause time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if until := time.Now().Add(pause); until.After(r.until) {
		r.until = until
	}
}

func (s *session) noteUse(caller bridge.Caller, g *generation, half, key string, layer view.Layer) {
	if caller.Minion != "" && s.tracksRuns() {
		s.daemon.holds.runs.Use(caller.Minion, s.nameOf(g), half, layer.Remote().Label, key, layer.Commit().String())
	}
}
