package transport

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"gitsnap/internal/fault"
)

// sshLogLevel is the least at which ssh says both why it gave up and where a server's banner ends.
const sshLogLevel = "LogLevel=VERBOSE"

const (
	maxSSHOutput = 16 << 10
	// maxSSHWords leaves room in a message, which keeps only its start.
	maxSSHWords = 400
)

// sshOutput keeps the end of ssh's error output, since a banner of any length comes first.
type sshOutput struct {
	mu   sync.Mutex
	data []byte
}

func (o *sshOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data = append(o.data, p...)
	o.data = o.data[max(0, len(o.data)-maxSSHOutput):]
	return len(p), nil
}

var (
	upToLogin  = regexp.MustCompile(`(?s)^.*Authenticated to [^\n]*\n`)
	statistics = regexp.MustCompile(`(?m)^(Transferred: sent|Bytes per second: sent) .*\n`)
)

// String returns what was said after the last login, if there was one.
func (o *sshOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.TrimSpace(string(statistics.ReplaceAll(upToLogin.ReplaceAll(o.data, nil), nil)))
}

func (c *sshCall) diagnose(stderr string) error {
	lines := strings.FieldsFunc(stderr, func(r rune) bool { return r == '\n' || r == '\r' })
	var line string
	says := func(texts ...string) bool {
		for _, line = range slices.Backward(lines) {
			if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(line, text) }) {
				line = strings.TrimSuffix(line, ".")
				return true
			}
		}
		return false
	}
	const asUser = " as the master's user."
	switch {
	case says("was revoked and you have"):
		return fault.New(fault.Transient, "the server's ssh host key is revoked ("+line+")", "Have the server use another.")
	case says("REMOTE HOST IDENTIFICATION HAS CHANGED") && says("Offending ", "REMOTE HOST"):
		return fault.New(fault.Transient, "the server's ssh host key has changed ("+line+")", "If that is expected, replace that line"+asUser)
	case says("host key is known for"), says("Host key verification failed"):
		line, _, _ = strings.Cut(line, " and you have")
		return fault.New(fault.Transient, "the server's ssh host key is not known ("+line+")",
			"Check the output of ssh-keyscan and add it to "+c.knownHosts+asUser)
	case says("Unable to negotiate"):
		fix := "Update the server, or set legacy_crypto: true."
		if c.isLegacy {
			fix = "Update the server, or allow one of those in ssh's config."
		}
		return fault.New(fault.Transient, "ssh and the server have no algorithm in common ("+line+")", fix)
	case says("UNPROTECTED PRIVATE KEY FILE"):
		return fault.New(fault.Transient, "ssh refuses a privkey that other users can read", "Run chmod 600 on it.")
	case says("Permission denied (", "Too many authentication failures"):
		fix := "Check privkey and passphrase, and that the server has the public key."
		if !c.isLegacy {
			fix += " An old server takes an RSA key only with legacy_crypto: true."
		}
		return badLogin(line, fix)
	case says("bad configuration options", "Bad owner or permissions"):
		return fault.New(fault.Transient, "ssh refuses its config ("+lastWords(lines)+")", "Correct that file.")
	case says("ssh: ", "Connection closed", "Connection reset", "Connection timed out", "not responding"):
		return fault.New(fault.Transient, "cannot reach the server ("+lastWords(lines)+")", FixNetwork)
	}
	return fault.New(fault.Transient, lastWords(lines), fixURL)
}

// lastWords cuts only between lines, so that no part of a secret escapes being scrubbed.
func lastWords(lines []string) (words string) {
	for _, line := range slices.Backward(lines) {
		if words != "" && len(words)+len(line) > maxSSHWords {
			break
		}
		words = strings.TrimSpace(line + " " + words)
	}
	return words
}
