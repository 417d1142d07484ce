package lfs

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Attributes is what the .gitattributes files on the way to a directory say of the filter attribute
// (gitattributes(5)). go-git's matcher lacks character classes, by which git lfs track writes a space.
type Attributes struct {
	rules []rule
	// macros holds what each one does to the filter.
	macros map[string]effect
	cost   int
}

type effect int

const (
	none effect = iota
	setsLFS
	setsOther
)

type rule struct {
	// dir is that of the rule's file, with its last slash, or empty.
	dir string
	// suffix stands in for pattern in the usual "*.ext".
	suffix     string
	pattern    *regexp.Regexp
	isAnchored bool
	effect     effect
}

const (
	// maxLine is where git stops reading a line too.
	maxLine       = 2048
	maxMacroDepth = 8
)

// With adds the file of a directory, which is empty for the top and else ends in a slash.
func (a Attributes) With(dir string, content []byte) Attributes {
	var lines [][]string
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		if fields := splitLine(line); len(fields) > 1 {
			lines = append(lines, fields)
		}
	}
	if dir == "" {
		a.macros = readMacros(lines)
	}
	a.rules = slices.Clip(a.rules)
	for _, fields := range lines {
		r := rule{dir: dir, effect: effectOf(fields[1:], a.macros)}
		if r.effect != none && r.compile(fields[0]) {
			if a.rules, a.cost = append(a.rules, r), a.cost+1; r.pattern != nil {
				a.cost += 8 + len(fields[0])
			}
		}
	}
	return a
}

// IsEmpty reports whether nothing here has a say in the directories below.
func (a Attributes) IsEmpty() bool { return len(a.rules) == 0 && len(a.macros) == 0 }

// Cost is roughly the work of one call to Tracks, in comparisons of a suffix.
func (a Attributes) Cost() int { return a.cost }

// Tracks reports whether a file, by its path from the top, has filter=lfs.
func (a Attributes) Tracks(path string) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	for _, r := range slices.Backward(a.rules) {
		subject := name
		if r.isAnchored {
			subject = path[len(r.dir):]
		}
		if r.pattern == nil && strings.HasSuffix(subject, r.suffix) || r.pattern != nil && r.pattern.MatchString(bytewise(subject)) {
			return r.effect == setsLFS
		}
	}
	return false
}

// splitLine returns a pattern and its attributes.
func splitLine(line string) []string {
	isSpace := func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) }
	if line = strings.TrimFunc(line, isSpace); len(line) >= maxLine || strings.HasPrefix(line, "#") {
		return nil
	}
	if quoted, err := strconv.QuotedPrefix(line); err == nil && line[0] == '"' {
		pattern, _ := strconv.Unquote(quoted)
		return append([]string{pattern}, strings.FieldsFunc(line[len(quoted):], isSpace)...)
	}
	return strings.FieldsFunc(line, isSpace)
}

// readMacros takes several rounds, since one macro may use another that follows it.
func readMacros(lines [][]string) map[string]effect {
	macros := map[string]effect{}
	for range maxMacroDepth {
		for _, fields := range lines {
			if name, isMacro := strings.CutPrefix(fields[0], "[attr]"); isMacro {
				if macros[name] = effectOf(fields[1:], macros); macros[name] == none {
					delete(macros, name)
				}
			}
		}
	}
	return macros
}

func effectOf(attributes []string, macros map[string]effect) effect {
	for _, attribute := range slices.Backward(attributes) {
		switch name, _, _ := strings.Cut(strings.TrimLeft(attribute, "-!"), "="); {
		case attribute == "filter=lfs":
			return setsLFS
		case name == "filter":
			return setsOther
		case macros[attribute] != none:
			return macros[attribute]
		}
	}
	return none
}

// compile reports whether the pattern can match a file.
func (r *rule) compile(pattern string) bool {
	if strings.HasPrefix(pattern, "!") || strings.HasPrefix(pattern, "[attr]") || strings.HasSuffix(pattern, "/") {
		return false
	}
	if suffix, hasStar := strings.CutPrefix(pattern, "*"); hasStar && !strings.ContainsAny(suffix, `*?[\/`) {
		r.suffix = suffix
		return true
	}
	r.isAnchored = strings.Contains(pattern, "/")
	expression, isValid := translate(bytewise(strings.TrimPrefix(pattern, "/")))
	var err error
	r.pattern, err = regexp.Compile(`(?s)^` + expression + `$`)
	return isValid && err == nil
}

// bytewise makes a character of each byte, since git matches bytes and regexp matches characters.
func bytewise(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return text
	}
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

// globToken is an escaped character, stars, a bracket expression or any other character.
var (
	globToken    = regexp.MustCompile(`(?s)\\.|\*+/?|\[[!^]?\]?(?:\[:[a-z]+:\]|\\.|[^\]\\])*\]|.`)
	bracketToken = regexp.MustCompile(`(?s)\[:[a-z]+:\]|\\.|.`)
)

// translate turns a pattern of gitignore(5) into a regular expression.
func translate(pattern string) (expression string, isValid bool) {
	var out strings.Builder
	for _, span := range globToken.FindAllStringIndex(pattern, -1) {
		token := pattern[span[0]:span[1]]
		isWholeName := strings.HasPrefix(token, "**") && (span[0] == 0 || pattern[span[0]-1] == '/')
		switch {
		case token == `\` || token == "[":
			return "", false
		case isWholeName && strings.HasSuffix(token, "/"):
			out.WriteString(`(?:.*/)?`)
		case isWholeName && span[1] == len(pattern):
			out.WriteString(`.*`)
		case token[0] == '*':
			out.WriteString(`[^/]*` + strings.TrimLeft(token, "*"))
		case token == "?":
			out.WriteString(`[^/]`)
		case token[0] == '[':
			out.WriteString(translateBracket(token[1 : len(token)-1]))
		default:
			out.WriteString(regexp.QuoteMeta(strings.TrimPrefix(token, `\`)))
		}
	}
	return out.String(), true
}

func translateBracket(members string) string {
	class := "["
	if strings.HasPrefix(members, "!") || strings.HasPrefix(members, "^") {
		class, members = "[^/", members[1:]
	}
	for i, token := range bracketToken.FindAllString(members, -1) {
		switch {
		case strings.HasPrefix(token, "[:") || token == "-" && i > 0:
			class += token
		case token == `\-` || token == "-":
			class += `\-`
		default:
			class += regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
		}
	}
	return class + "]"
}
