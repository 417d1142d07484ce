package mirror

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"gitsnap/internal/fault"
	"gitsnap/internal/worker"
)

// reminderInterval is how often a failure that does not change is logged again.
const reminderInterval = time.Hour

type health struct {
	attempts int
	// fault is nil if the last attempt succeeded.
	fault         *fault.Error
	failuresInRow int
	loggedAt      time.Time
}

// LastSuccess returns when the store last matched the remote, or the zero time.
func (m *Mirror) LastSuccess() time.Time { return m.Store.LastFetch().LastSuccess }

// Fault returns why the last attempt failed, or nil.
func (m *Mirror) Fault() error { return m.describe(m.LastFault()) }

// LastFault is Fault without the words about the remote.
func (m *Mirror) LastFault() *fault.Error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.health.fault
}

// IsHealthKnown is false while a nil Fault only means that a failing remote has not been tried since a restart.
func (m *Mirror) IsHealthKnown() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.health.attempts > 0 && m.health.fault == nil || m.Manifest() != nil && !m.Store.LastFetch().Failed
}

// Unavailable says why a mirror without a manifest has nothing to serve.
func (m *Mirror) Unavailable() error {
	if err := m.Fault(); err != nil {
		return err
	}
	return m.describe(fault.New(fault.Transient, "the first fetch has not finished",
		"Run salt-run gitsnap.update to wait for it."))
}

// record notes an attempt's result, logs what is new, and returns the error to report.
func (m *Mirror) record(latest *fault.Error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.health.fault
	m.cold = false
	m.health.attempts++
	m.health.fault = latest
	if latest == nil {
		if previous != nil {
			// A warning, so that a log that shows the failure also shows its end.
			m.Log.Warn(fmt.Sprintf("remote %s: fetching works again", m.source.URL))
		}
		m.health.failuresInRow = 0
		return nil
	}
	m.health.failuresInRow++
	m.retryAt = time.Now().Add(latest.Wait(m.health.failuresInRow, m.interval()))
	err := m.describe(latest)
	if !latest.IsLike(previous) || time.Since(m.health.loggedAt) > reminderInterval {
		m.health.loggedAt = time.Now()
		m.Log.Error(err.Error())
	}
	return err
}

// describe makes the one message that serves the log, status and the minion.
func (m *Mirror) describe(latest *fault.Error) error {
	if latest == nil {
		return nil
	}
	serving := "nothing to serve"
	if m.Manifest() != nil {
		serving = "still serving the last fetched commits"
		if last := m.LastSuccess(); !last.IsZero() {
			serving = fmt.Sprintf("still serving the commits fetched %v ago", time.Since(last).Round(time.Second))
		}
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("remote %s: %s; %s. %s", m.source.URL, latest.Cause, serving, latest.Fix)))
}

// Unheeded lists the settings that have no effect on the remote.
func (m *Mirror) Unheeded() (gitKeys, variables []string) {
	ctx, cancel := worker.WithTimeout(m.ctx, m.source.AnswerTimeout(), "git did not list its config")
	defer cancel()
	found, _ := m.Workers.Unheeded(ctx, m.source) // Probe reports a config that cannot be read
	return found.GitKeys, found.Variables
}
