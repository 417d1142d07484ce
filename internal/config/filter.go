package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// EnvFilter is a remote's saltenv_whitelist and saltenv_blacklist.
type EnvFilter struct {
	// Whitelist holds the patterns as they were written.
	Whitelist   []string
	allow, deny []*regexp2.Regexp
}

// Allows reports whether the remote may serve env. The blacklist wins.
func (f EnvFilter) Allows(env string) bool {
	return !matchesAny(f.deny, env, true) && (len(f.Whitelist) == 0 || matchesAny(f.allow, env, false))
}

func matchesAny(patterns []*regexp2.Regexp, text string, onTimeout bool) bool {
	return slices.ContainsFunc(patterns, func(pattern *regexp2.Regexp) bool {
		matched, err := pattern.MatchString(text)
		if err != nil {
			return onTimeout
		}
		return matched
	})
}

func newEnvFilter(whitelist, blacklist []string) EnvFilter {
	return EnvFilter{Whitelist: whitelist, allow: compilePatterns(whitelist), deny: compilePatterns(blacklist)}
}

// compilePatterns reads each pattern as Salt does: both as a glob and, where
// it is one, as a Python regular expression.
func compilePatterns(patterns []string) []*regexp2.Regexp {
	var compiled []*regexp2.Regexp
	for _, pattern := range patterns {
		// Salt adds its anchors without a group, so "a|b" also matches "ax".
		for _, expression := range []string{globToRegexp(pattern), pattern} {
			if re, err := compileRegexp(`\A(?:` + expression + `\z)`); err == nil {
				compiled = append(compiled, re)
			}
		}
	}
	return compiled
}

func compileRegexp(expression string) (*regexp2.Regexp, error) {
	re, err := regexp2.Compile(expression, regexp2.RE2)
	if err == nil {
		re.MatchTimeout = time.Second
	}
	return re, err
}

// Glob returns a test for a shell pattern.
func Glob(pattern string) func(text string) bool {
	re, err := compileRegexp(wholeGlob(pattern))
	return func(text string) bool { return err == nil && matchesAny([]*regexp2.Regexp{re}, text, false) }
}

func wholeGlob(glob string) string { return `(?s)\A` + globToRegexp(glob) + `\z` }

var (
	globToken    = regexp.MustCompile(`(?s)\[!?\]?[^\]]*\]|.`)
	classEscaper = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `]`, `\]`, `^`, `\^`)
)

// globToRegexp follows Python's fnmatch, in which * also matches a slash.
func globToRegexp(glob string) string {
	return globToken.ReplaceAllStringFunc(glob, func(token string) string {
		switch {
		case token == "*":
			return ".*"
		case token == "?":
			return "."
		case token[0] != '[' || len(token) < 3 || token == "[!]":
			return regexp.QuoteMeta(token)
		}
		members, negated := strings.CutPrefix(token[1:len(token)-1], "!")
		if negated {
			return "[^" + classEscaper.Replace(members) + "]"
		}
		return "[" + classEscaper.Replace(members) + "]"
	})
}
