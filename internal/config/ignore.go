package config

import (
	"fmt"

	"github.com/dlclark/regexp2/v2"
)

// Ignore is Salt's file_ignore_glob and file_ignore_regex. A nil one hides nothing.
type Ignore struct {
	written  string
	patterns []*regexp2.Regexp
}

// Hides takes a served path. roots matches the patterns against both relative
// and absolute paths, so "*/.svn/*" and `/\.git($|/)` hold at the top too.
func (i *Ignore) Hides(path string) bool {
	return i != nil && (matchesAny(i.patterns, path, true) || matchesAny(i.patterns, "/"+path, true))
}

// String is the same for two values only if their patterns are.
func (i *Ignore) String() string {
	if i == nil {
		return ""
	}
	return i.written
}

func (s *settings) fileIgnore() *Ignore {
	if !s.flag("file_ignore", false) {
		return nil
	}
	ignore := &Ignore{}
	for _, option := range []string{"file_ignore_glob", "file_ignore_regex"} {
		for _, item := range asList(s.options[option]) {
			pattern := s.toText(item, option)
			if pattern == "" {
				continue
			}
			expression := pattern
			if option == "file_ignore_glob" {
				expression = wholeGlob(pattern)
			}
			compiled, err := compileRegexp(expression)
			if err != nil {
				s.fail("%s holds %q, which is no valid pattern. Correct it", option, pattern)
			}
			ignore.written += fmt.Sprintf("%q", expression)
			ignore.patterns = append(ignore.patterns, compiled)
		}
	}
	return ignore
}
