package transport

import (
	"net/url"
	"slices"
	"strings"
	"sync"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// maxCause bounds what a remote can write into the log.
const maxCause = 600

// secretSet holds every secret that a fetch has used, wherever it came from.
type secretSet struct {
	mu      sync.Mutex
	secrets []string
	tokens  AppTokens
}

func (s *secretSet) add(secrets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secrets = append(s.secrets, secrets...)
}

// addLong is for values that may be no secrets. Hiding a short one would garble every message.
func (s *secretSet) addLong(values ...string) {
	const shortest = 8
	s.add(slices.DeleteFunc(slices.Clone(values), func(value string) bool { return len(value) < shortest })...)
}

func (s *secretSet) addAll(secrets config.Secrets) {
	s.add(secrets.Token, secrets.Password, secrets.Passphrase)
}

// hide removes the secrets, which a server may echo, and makes the text one short line.
func (s *secretSet) hide(text string, longest int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	// One secret may be part of another.
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range s.secrets {
		if secret != "" {
			text = strings.NewReplacer(secret, "***", url.QueryEscape(secret), "***").Replace(text)
		}
	}
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

// quote adds a server's words to a fault. It hides secrets first, since a cut or an escape would disguise them.
func (s *secretSet) quote(found *fault.Error, words string) *fault.Error {
	if words = s.hide(words, maxQuoted); words == "" {
		return found
	}
	return found.WithWords(words)
}

func (s *secretSet) scrub(found *fault.Error) *fault.Error {
	if found == nil {
		return nil
	}
	scrubbed := *found
	scrubbed.Cause = strings.TrimSuffix(s.hide(found.Cause, maxCause), ".")
	return &scrubbed
}
