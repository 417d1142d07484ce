package giturl

import (
	"regexp"
	"strings"
)

// credentials matches everything between the scheme, or else the start, and the last @.
var credentials = regexp.MustCompile(`(?s)^((?:[^\s:@]+\s+)?(?:[A-Za-z+]+://)?)(.*)@`)

// Redact hides whatever might be a secret in text that may be no valid URL.
func Redact(heading string) string {
	if match := credentials.FindStringSubmatch(heading); match != nil {
		isSSH := !strings.Contains(match[1], "://") || strings.HasSuffix(match[1], "ssh://")
		if !isSSH || strings.ContainsAny(match[2], ":/ ") {
			heading = match[1] + "***@" + heading[len(match[0]):]
		}
	}
	if span := inlineOption.FindStringIndex(heading); span != nil {
		heading = heading[:span[1]] + "..."
	}
	// A query may hold a token.
	if i := strings.IndexAny(heading, "?#"); i >= 0 {
		heading = heading[:i+1] + "..."
	}
	return heading
}
