package config

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings reads one entry's options, falling back on the global ones. The
// first fault sticks in err, so that callers read on without checking.
type settings struct {
	*parser
	role role
	own  map[string]any
	// read, unless it is nil, collects each value that is looked up.
	read map[string]any
	// numbers is as in Remote.
	numbers map[string]string
	err     error
}

func (s *settings) fail(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

func (s *settings) hasOwn(name string) bool {
	_, isSet := s.own[name]
	return isSet
}

// lookup returns an option's value and the name under which the user set it.
func (s *settings) lookup(name string) (value any, setAs string) {
	value, setAs = s.own[name], name
	if !s.hasOwn(name) {
		setAs = s.role.globalName(name)
		value = s.options[setAs]
	}
	if s.read != nil {
		s.read[name] = value
	}
	return value, setAs
}

// verbatim reads text whose spaces may matter, such as a password.
func (s *settings) verbatim(name string) string {
	value, setAs := s.lookup(name)
	// As in stock. If YAML has dropped a zero from one of these, no wrong data comes of it.
	if number, isNumber := value.(float64); isNumber && slices.Contains([]string{"name", "user", "password", "passphrase"}, name) {
		return spellNumber(number)
	}
	return s.toText(value, setAs)
}

func (s *settings) text(name, fallback string) string {
	if text := strings.TrimSpace(s.verbatim(name)); text != "" {
		return text
	}
	return fallback
}

func (s *settings) toText(value any, setAs string) string {
	switch v := reflect.ValueOf(value); {
	case value == nil:
	case v.Kind() == reflect.String:
		s.checkResolved(v.String(), setAs)
		return v.String()
	case v.CanInt(), v.CanUint():
		return fmt.Sprint(value)
	case v.CanFloat():
		s.fail("%s is a decimal number, and YAML reads 1.10 as 1.1. Put the value in quotes", setAs)
	case v.Kind() == reflect.Bool:
		s.fail("%s must be text, but YAML reads it as a boolean. Put the value in quotes", setAs)
	default:
		s.fail("%s must be text, not %s. Give one value, in quotes", setAs, describe(value))
	}
	return ""
}

// checkResolved catches the sdb:// values that Salt passes on as they are, when their profile is missing.
func (s *settings) checkResolved(text, setAs string) {
	if strings.HasPrefix(strings.TrimSpace(text), "sdb://") {
		s.fail("%s is an sdb:// value that Salt did not resolve. Check that its profile is in the config and has a driver, "+
			"and write the value out in full, with no YAML alias", setAs)
	}
}

// list reads a list, or text with commas.
func (s *settings) list(name string, fallback ...string) []string {
	value, setAs := s.lookup(name)
	if value == nil {
		return fallback
	}
	var items []string
	if text, isText := value.(string); isText {
		s.checkResolved(text, setAs)
		items = strings.Split(text, ",")
	} else {
		for _, item := range asList(value) {
			items = append(items, s.toText(item, setAs))
		}
	}
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

func (s *settings) flag(name string, fallback bool) bool {
	value, setAs := s.lookup(name)
	if value == nil {
		return fallback
	}
	if isOn, isFlag := parseFlag(fmt.Sprint(value)); isFlag {
		return isOn
	}
	s.checkResolved(fmt.Sprint(value), setAs)
	s.fail("%s must be true or false", setAs)
	return fallback
}

func parseFlag(text string) (isOn, isFlag bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// toNumber reads a number that may be quoted. Zero selects the default, as it
// does for Salt's intervals.
func (s *settings) toNumber(value any, setAs, unit string, fallback, most float64) float64 {
	if value == nil {
		return fallback
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(value)), 64)
	s.checkResolved(fmt.Sprint(value), setAs)
	if err != nil || !(number >= 0 && number <= most) {
		s.fail("%s must be a plain number of %s up to %.0f, such as %.0f", setAs, unit, most, fallback)
		return fallback
	}
	if number == 0 {
		return fallback
	}
	return number
}

func (s *settings) count(name string, fallback int64) int64 {
	value, setAs := s.lookup(name)
	return int64(math.Ceil(s.toNumber(value, setAs, "entries", float64(fallback), math.MaxInt32)))
}

func (s *settings) seconds(name string, fallback time.Duration) time.Duration {
	value, setAs := s.lookup(name)
	seconds := s.toNumber(value, setAs, "seconds", fallback.Seconds(), math.MaxInt32)
	return max(time.Duration(seconds*float64(time.Second)), 100*time.Millisecond)
}

var plainPath = regexp.MustCompile(`^[\w./@-]{1,60}$`)

// file reads the path of a file on the master.
func (s *settings) file(name, example string) string {
	path := s.text(name, "")
	// Stock takes any relative privkey. Elsewhere, a bare word may be a pasted secret, which an error would then show.
	if path = s.located(path); name == "privkey" && plainPath.MatchString(path) {
		path = s.absolute(path)
	}
	if path != "" && (strings.Contains(path, "\n") || !filepath.IsAbs(path) && !strings.HasPrefix(path, "~/")) {
		_, setAs := s.lookup(name)
		s.fail("%s must be the absolute path of a file, such as %s", setAs, example)
	}
	return path
}

// absolute reads a relative path from the working directory of the Salt process, if that has told it.
func (p *parser) absolute(path string) string {
	cwd, _ := p.options[CwdOption].(string)
	if filepath.IsAbs(path) || cwd == "" {
		return path
	}
	p.usesCwd = true
	return filepath.Join(cwd, path)
}

// located makes a path absolute if it begins with . or .., and leaves anything else as it is.
func (p *parser) located(text string) string {
	if first, _, _ := strings.Cut(text, "/"); first == "." || first == ".." {
		return p.absolute(text)
	}
	return text
}

// ExpandHome resolves the ~/ that the path of a file may begin with.
func ExpandHome(path string) string {
	if inHome, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(os.Getenv("HOME"), inHome)
	}
	return path
}

// dir reads a root or mountpoint.
func (s *settings) dir(name string) string { return s.toDir(s.lookup(name)) }

// toDir returns a clean relative path, which is empty for the top.
func (s *settings) toDir(value any, setAs string) string {
	text := strings.TrimPrefix(strings.TrimSpace(s.toText(value, setAs)), "salt://")
	parts := slices.DeleteFunc(strings.Split(text, "/"), func(part string) bool { return part == "" || part == "." })
	if slices.Contains(parts, "..") {
		s.fail(`%s %q contains "..". Give a path from the top, such as salt/states`, setAs, text)
	}
	return strings.Join(parts, "/")
}
