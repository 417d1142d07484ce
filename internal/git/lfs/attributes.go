package lfs

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Attributes is what the .gitattributes files on the way to a directory say of the filter attribute
// (gitattributes(5)). go-git's matcher lacks character classes, by which git lfs track writes a space.
type Attributes struct {
	rules  []rule
	macros map[string][]assignment
	cost   int
}

// assignment is a word such as "-text" or "filter=lfs".
type assignment struct{ name, word string }

type rule struct {
	// dir is that of the rule's file, with its last slash, or empty.
	dir string
	// suffix stands in for pattern in the usual "*.ext".
	suffix      string
	pattern     *regexp.Regexp
	isAnchored  bool
	assignments []assignment
}

const (
	// maxLine is where git stops reading a line too.
	maxLine        = 2048
	macroPrefix    = "[attr]"
	assignmentCost = 4
)

// With adds the file of a directory, which is empty for the top and else ends in a slash.
func (a Attributes) With(dir string, content []byte) Attributes {
	if dir == "" {
		a.macros = map[string][]assignment{}
	}
	var patterns []line
	for text := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		parsed, isValid := parseLine(text)
		switch name, isMacro := strings.CutPrefix(parsed.pattern, macroPrefix); {
		case !isValid:
		case !isMacro || name == "":
			patterns = append(patterns, parsed)
		case dir == "":
			a.macros[name], a.cost = parsed.assignments, a.cost+assignmentCost*len(parsed.assignments)
		}
	}
	a.rules = slices.Clip(a.rules)
	for _, parsed := range patterns {
		r := rule{dir: dir, assignments: slices.DeleteFunc(parsed.assignments, a.hasNoSay)}
		if len(r.assignments) > 0 && r.compile(parsed.pattern) {
			// Only a rule that names the filter last is sure to end the search where it matches.
			a.rules, a.cost = append(a.rules, r), a.cost+1
			if r.assignments[len(r.assignments)-1].name != "filter" {
				a.cost += assignmentCost * len(r.assignments)
			}
			if r.pattern != nil {
				a.cost += 8 + len(parsed.pattern)
			}
		}
	}
	return a
}

func (a Attributes) hasNoSay(in assignment) bool {
	return in.name != "filter" && len(a.macros[in.name]) == 0
}

// IsEmpty reports whether nothing here has a say in the directories below.
func (a Attributes) IsEmpty() bool { return len(a.rules) == 0 && len(a.macros) == 0 }

// Cost is roughly the work of one call to Tracks, in comparisons of a suffix.
func (a Attributes) Cost() int { return a.cost }

// Tracks reports whether a file, by its path from the top, has filter=lfs.
func (a Attributes) Tracks(path string) bool {
	name, decided := path[strings.LastIndexByte(path, '/')+1:], map[string]bool{}
	for _, r := range slices.Backward(a.rules) {
		subject := name
		if r.isAnchored {
			subject = path[len(r.dir):]
		}
		if r.pattern == nil && strings.HasSuffix(subject, r.suffix) || r.pattern != nil && r.pattern.MatchString(bytewise(subject)) {
			if word := a.filterIn(r.assignments, decided); word != "" {
				return word == "filter=lfs"
			}
		}
	}
	return false
}

// filterIn returns the last word about the filter, or "". Of a macro too only the last word counts,
// and only if that sets it does the macro stand for its own words.
func (a Attributes) filterIn(assignments []assignment, decided map[string]bool) string {
	for _, in := range slices.Backward(assignments) {
		if in.name == "filter" {
			return in.word
		}
		if decided[in.name] {
			continue
		}
		decided[in.name] = true
		if in.word == in.name {
			if word := a.filterIn(a.macros[in.name], decided); word != "" {
				return word
			}
		}
	}
	return ""
}

type line struct {
	pattern     string
	assignments []assignment
}

var assignmentForm = regexp.MustCompile(`(?s)^[-!]?([\w.][-\w.]*)(?:=.*)?$`)

// parseLine refuses the whole line for one bad name, as git does.
func parseLine(text string) (parsed line, isValid bool) {
	isSpace := func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) }
	text = strings.TrimFunc(text, isSpace)
	if text == "" || len(text) >= maxLine || text[0] == '#' {
		return line{}, false
	}
	words := strings.FieldsFunc(text, isSpace)
	parsed.pattern, words = words[0], words[1:]
	if quoted, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		parsed.pattern, _ = strconv.Unquote(quoted)
		words = strings.FieldsFunc(text[len(quoted):], isSpace)
	}
	for _, word := range words {
		match := assignmentForm.FindStringSubmatch(word)
		if match == nil {
			return line{}, false
		}
		parsed.assignments = append(parsed.assignments, assignment{match[1], word})
	}
	return parsed, true
}

// compile reports whether the pattern can match a file.
func (r *rule) compile(pattern string) bool {
	if strings.HasPrefix(pattern, "!") || strings.HasSuffix(pattern, "/") {
		return false
	}
	if suffix, hasStar := strings.CutPrefix(pattern, "*"); hasStar && !strings.ContainsAny(suffix, `*?[\/`) {
		r.suffix = suffix
		return true
	}
	r.isAnchored, r.pattern = strings.Contains(pattern, "/"), compileGlob(strings.TrimPrefix(pattern, "/"))
	return r.pattern != nil
}
