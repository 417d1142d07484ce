package serve

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"gitsnap/bridge"
)

// Refuse fails the caller's run for an error, since Salt may swallow that and go on. It returns the error.
func (s *Server) Refuse(caller bridge.Caller, err error) error {
	if err != nil && !errors.Is(err, bridge.ErrNotYet) && caller.Minion != "" && s.TracksRuns() && !s.IsStopping() {
		s.failRun(caller.Minion, bridge.ErrorText(err), time.Now())
	}
	return err
}

// takeRefusal fails the run for which a shim has left a refusal.
func (s *Server) takeRefusal(minion string) {
	path := filepath.Join(s.SocketDir, bridge.RefusalFile(minion))
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	reason, _ := os.ReadFile(path) // a full disk leaves it empty
	s.failRun(minion, cmp.Or(bridge.Printable(string(reason)), "the master's log has the cause"), info.ModTime())
	_ = os.Remove(path)
}

func (s *Server) failRun(minion, reason string, at time.Time) {
	if s.Runs.Refused(minion, reason, at) {
		s.OnOtherAnswers()
	}
}
