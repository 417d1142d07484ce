package daemon

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"gitsnap/bridge"
)

// failingRun makes a handler whose every error also fails the caller's run.
func failingRun[Args interface{ From() bridge.Caller }, Result any](s *session, handle func(Args) (Result, error)) func(Args) (Result, error) {
	return func(args Args) (Result, error) {
		result, err := handle(args)
		minion := args.From().Minion
		if err != nil && !errors.Is(err, bridge.ErrNotYet) && minion != "" && s.tracksRuns() && !s.daemon.isStopping() {
			s.daemon.holds.fail(minion, bridge.ErrorText(err), time.Now())
		}
		return result, err
	}
}

// takeRefusal fails the run for which a shim has left a refusal.
func (d *daemon) takeRefusal(minion string) {
	path := filepath.Join(filepath.Dir(d.Socket), bridge.RefusalFile(minion))
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	reason, _ := os.ReadFile(path) // a full disk leaves it empty
	d.holds.fail(minion, cmp.Or(bridge.Printable(string(reason)), "the master's log has the cause"), info.ModTime())
	_ = os.Remove(path)
}

// fail has the minion's run refused from now on, which no ticket may get round.
func (h *holds) fail(minion, reason string, at time.Time) {
	if h.runs.Refused(minion, reason, at) {
		h.tickets.Revoke()
	}
}
