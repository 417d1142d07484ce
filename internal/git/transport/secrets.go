package transport

import (
	"strings"
	"sync"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// maxCause bounds what a remote can write into the log.
const maxCause = 500

// secretSet holds every secret that a fetch has used, wherever it came from.
type secretSet struct {
	mu      sync.Mutex
	secrets []string
}

func (s *secretSet) add(secrets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secrets = append(s.secrets, secrets...)
}

func (s *secretSet) addAll(secrets config.Secrets) {
	s.add(secrets.Token, secrets.Password, secrets.Passphrase)
}

// scrub removes the secrets, which a server may echo, and makes the cause one short line.
func (s *secretSet) scrub(found *fault.Error) *fault.Error {
	if found == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	cause := found.Cause
	for _, secret := range s.secrets {
		if secret != "" {
			cause = strings.ReplaceAll(cause, secret, "***")
		}
	}
	cause = strings.Join(strings.Fields(cause), " ")
	if len(cause) > maxCause {
		cause = cause[:maxCause] + "..."
	}
	scrubbed := *found
	scrubbed.Cause = strings.TrimSuffix(strings.ToValidUTF8(cause, "?"), ".")
	return &scrubbed
}
