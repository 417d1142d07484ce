package mirror

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"gitsnap/internal/worker"
)

// reminderInterval is how often a failure that does not change is logged again.
const reminderInterval = time.Hour

type health struct {
	attempts int
	// failure is nil if the last attempt succeeded.
	failure       *worker.Failure
	failuresInRow int
	loggedAt      time.Time
}

// LastSuccess returns when the store last matched the remote, or the zero time.
func (m *Mirror) LastSuccess() time.Time { return m.store.LastCheck().LastSuccess }

// Failure returns why the last attempt failed, or nil.
func (m *Mirror) Failure() error { return m.describe(m.lastFailure()) }

func (m *Mirror) lastFailure() *worker.Failure {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.health.failure
}

// IsHealthKnown is false while a nil Failure only means that a failing remote has not been tried since a restart.
func (m *Mirror) IsHealthKnown() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.health.attempts > 0 && m.health.failure == nil || m.Manifest() != nil && !m.store.LastCheck().Failed
}

// Unavailable says why a mirror without a manifest has nothing to serve.
func (m *Mirror) Unavailable() error {
	if err := m.Failure(); err != nil {
		return err
	}
	return m.describe(&worker.Failure{
		Cause: "the first fetch has not finished",
		Fix:   "Run salt-run gitsnap.update to wait for it.",
	})
}

// record notes an attempt's result, logs what is news, and returns the error to report.
func (m *Mirror) record(failure *worker.Failure) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.health.failure
	m.cold = false
	m.health.attempts++
	m.health.failure = failure
	if failure == nil {
		if previous != nil {
			// A warning, so that a log that shows the failure also shows its end.
			m.registry.Log.Warn(fmt.Sprintf("remote %s: fetching works again", m.source.URL))
		}
		m.health.failuresInRow = 0
		return nil
	}
	m.health.failuresInRow++
	m.retryAt = time.Now().Add(backoff(failure.Reason, m.health.failuresInRow, m.interval()))
	err := m.describe(failure)
	if previous == nil || *previous != *failure || time.Since(m.health.loggedAt) > reminderInterval {
		m.health.loggedAt = time.Now()
		m.registry.Log.Error(err.Error())
	}
	return err
}

// describe makes the one message that serves the log, status and the minion.
func (m *Mirror) describe(failure *worker.Failure) error {
	if failure == nil {
		return nil
	}
	serving := "nothing to serve"
	if m.Manifest() != nil {
		serving = "still serving the last fetched commits"
		if last := m.LastSuccess(); !last.IsZero() {
			serving = fmt.Sprintf("still serving the commits fetched %v ago", time.Since(last).Round(time.Second))
		}
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("remote %s: %s; %s. %s", m.source.URL, failure.Cause, serving, failure.Fix)))
}
