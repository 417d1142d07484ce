package transport

import (
	"cmp"
	"regexp"
	"strings"
)

var (
	// A macro runs to the next blank line, and a comment takes a whole line, since a password may hold a #.
	netrcSkipped = regexp.MustCompile(`(?m)^[ \t]*#.*$|^[ \t]*macdef\s.*(\n.*\S.*)*`)
	netrcToken   = regexp.MustCompile(`(?s)"((?:[^"\\]|\\.)*)"|(\S+)`)
	netrcEscape  = regexp.MustCompile(`(?s)\\(.)`)
)

// findInNetrc returns the first login for a host, or else the default one. An empty user matches any.
func findInNetrc(netrc, host, user string) (found login, ok bool) {
	var tokens []string
	for _, match := range netrcToken.FindAllStringSubmatch(netrcSkipped.ReplaceAllString(netrc, ""), -1) {
		tokens = append(tokens, cmp.Or(match[2], netrcEscape.ReplaceAllString(match[1], "$1")))
	}
	applies := false
	isUsable := func() bool { return applies && found.password != "" && (user == "" || user == found.user) }
	tokens = append(tokens, "")
	for ; len(tokens) > 1; tokens = tokens[1:] {
		keyword, value := tokens[0], tokens[1]
		if (keyword == "machine" || keyword == "default") && isUsable() {
			break
		}
		switch keyword {
		case "default":
			found, applies = login{}, true
			continue
		case "machine":
			found, applies = login{}, strings.EqualFold(value, host)
		case "login":
			found.user = value
		case "password":
			found.password = value
		case "account":
		default:
			continue
		}
		tokens = tokens[1:]
	}
	if !isUsable() {
		return login{}, false
	}
	return found, true
}
