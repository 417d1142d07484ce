package mirror

import (
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/repo"
	"gitsnap/internal/verify"
)

// addVerifier is called with the mutex. Entries of one policy share a verifier.
func (r *Registry) addVerifier(s *openStore, remote *config.Remote) {
	if verifier := s.verifiers[remote.Policy]; verifier != nil {
		verifier.Add(remote)
	} else if remote.Policy.Checks != "" {
		verifier = verify.New(s.Repo, remote, r.OnChange)
		s.verifiers[remote.Policy] = verifier
		r.whileOpen(s, verifier.Run)
	}
}

// VerifierOf returns that of an acquired remote, which is nil if it has no checks.
func (m *Mirror) VerifierOf(remote *config.Remote) *verify.Verifier {
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	return m.verifiers[remote.Policy]
}

// changed tells the daemon, and has any new tips checked.
func (m *Mirror) changed() {
	m.registry.OnChange()
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	for _, verifier := range m.verifiers {
		verifier.CheckTips(false)
	}
}

// Ready returns a channel that is closed once the attempt from Poll has ended, the mirror is warm, its
// tips are checked and checkNamed has returned, or at the readers' deadline.
func (m *Mirror) Ready(verifier *verify.Verifier, polled *repo.Attempt, checkNamed func()) <-chan struct{} {
	done := make(chan struct{})
	deadline := time.Now().Add(m.ColdWait)
	go func() {
		defer close(done)
		verifier.CheckTips(false) // what is here can be checked while the remote is asked
		polled.WaitUntil(deadline)
		m.AwaitWarm()
		tips, named := verifier.CheckTips(false), repo.NewAttempt(m.ctx)
		go func() {
			checkNamed()
			named.Finish(nil)
		}()
		tips.WaitUntil(deadline)
		named.WaitUntil(deadline)
	}()
	return done
}
