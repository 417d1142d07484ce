package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"
)

var guardOptions = []string{"allowed_signers", "keyring", "revoked_signers", "unsigned_submodules", "validate", "validate_timeout"}

// Guard is what a commit must pass before it is served.
type Guard struct {
	Signers Signers
	// Validate is a command for /bin/sh, or empty.
	Validate        string
	ValidateTimeout time.Duration
}

// Signers holds the paths of the files that say whose signatures count.
type Signers struct {
	Keyring, Allowed, Revoked string
	// UnsignedSubmodules lets a signed commit vouch for the commits of its submodules.
	UnsignedSubmodules bool
}

// AreRequired reports whether commits must be signed.
func (s Signers) AreRequired() bool { return s.Keyring != "" || s.Allowed != "" }

// setGuard names the guard by a digest, since a policy is written to the cache and a command may hold a token.
func (r *Remote) setGuard(guard Guard) {
	r.Guard, r.Policy.Guard = guard, ""
	if signers := guard.Signers; signers.AreRequired() || guard.Validate != "" {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t %q",
			signers.Keyring, signers.Allowed, signers.Revoked, signers.UnsignedSubmodules, guard.Validate))
		r.Policy.Guard = hex.EncodeToString(sum[:12])
	}
}

func (s *settings) guard() Guard {
	guard := Guard{Validate: s.validateCommand(), ValidateTimeout: s.seconds("validate_timeout", time.Minute)}
	// Either one on the entry outranks both global ones, so that an entry can trust fewer keys.
	hasOwn := s.hasOwn("keyring") || s.hasOwn("allowed_signers")
	read := func(name, example string) string {
		if hasOwn && !s.hasOwn(name) || !s.isGuardOn(name) {
			return ""
		}
		return s.file(name, example)
	}
	signers := Signers{Keyring: read("keyring", "/etc/salt/git_keyring.asc"), Allowed: read("allowed_signers", "/etc/salt/allowed_signers")}
	if signers.Allowed != "" && s.isGuardOn("revoked_signers") {
		signers.Revoked = s.file("revoked_signers", "/etc/salt/revoked_signers")
	}
	if signers.AreRequired() {
		signers.UnsignedSubmodules = s.flag("unsigned_submodules", false)
	} else if _, setAs := s.lookup("revoked_signers"); (!hasOwn || s.hasOwn("revoked_signers")) && s.isGuardOn("revoked_signers") {
		s.fail("%s does nothing without allowed_signers. Set both", setAs)
	}
	guard.Signers = signers
	return guard
}

// isGuardOn takes only false for off. An empty value is what a failed sdb look-up or template leaves.
func (s *settings) isGuardOn(name string) bool {
	value, setAs := s.lookup(name)
	if _, isGlobal := s.options[setAs]; !isGlobal && !s.hasOwn(name) {
		return false
	}
	if len(asList(value)) == 0 || strings.TrimSpace(fmt.Sprint(value)) == "" {
		s.fail("%s has no value. Give it one, or set it to false to do without that check", setAs)
		return false
	}
	isOn, isFlag := parseFlag(fmt.Sprint(value))
	return isOn || !isFlag
}

// validateCommand takes a line for the shell, or a list of words.
func (s *settings) validateCommand() string {
	if !s.isGuardOn("validate") {
		return ""
	}
	value, setAs := s.lookup("validate")
	words, isList := value.([]any)
	if !isList {
		if isOn, _ := parseFlag(fmt.Sprint(value)); isOn {
			s.fail("%s must be a command, such as /etc/salt/check-pillar", setAs)
		}
		return strings.TrimSpace(s.toText(value, setAs))
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = QuoteShell(s.toText(word, setAs))
	}
	return strings.Join(quoted, " ")
}

// QuoteShell makes text one word for a POSIX shell.
func QuoteShell(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// guardOnDemand keeps a minion's entry from getting round the guard of a configured one. Any
// other repository that a minion chose is not validated, since the command may run what it finds there.
func guardOnDemand(supplied, configured []PillarBlock) {
	known := (&Config{Pillar: configured}).Remotes()
	for _, remote := range (&Config{Pillar: supplied}).Remotes() {
		guard := remote.Guard
		if i := slices.IndexFunc(known, func(r *Remote) bool { return r.Source.URL == remote.Source.URL && r.Policy.Guard != "" }); i >= 0 {
			guard = known[i].Guard
		} else if remote.Source.Guest {
			guard.Validate = ""
		}
		remote.setGuard(guard)
	}
}
