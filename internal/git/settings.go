package git

import (
	"errors"
	"regexp"
	"strings"
)

// Setting names a value in a file of git's config format. Section and key are in lower case.
type Setting struct{ Section, Subsection, Key string }

// errNoSettings quotes no line, since one may hold a token.
var errNoSettings = errors.New("it is not in git's config format")

// The grammar of git-config(1). go-git's parser refuses much of it, and all text that is not UTF-8.
var (
	filler   = regexp.MustCompile(`^(?:[ \t\r\n]|[#;].*)*`)
	heading  = regexp.MustCompile(`^\[(?:([A-Za-z0-9.-]+)|([A-Za-z0-9.-]*)[ \t\r]+("(?:[^"\\\n]|\\.)*"))\]`)
	keyStart = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9-]*)[ \t]*([=\n])`)
	escaped  = regexp.MustCompile(`\\(.)`)
)

// ParseSettings returns the last value of each setting, and the settings in their order. It follows no include.
func ParseSettings(content []byte) (values map[Setting]string, order []Setting, err error) {
	values = map[Setting]string{}
	rest := strings.ReplaceAll(strings.TrimPrefix(string(content), "\ufeff"), "\r\n", "\n") + "\n"
	var name Setting
	for {
		if rest = rest[len(filler.FindString(rest)):]; rest == "" {
			return values, order, nil
		}
		if match := heading.FindStringSubmatch(rest); match != nil {
			whole := strings.ToLower(match[1] + match[2])
			if quoted := match[3]; quoted != "" {
				whole += "." + escaped.ReplaceAllString(quoted[1:len(quoted)-1], "$1")
			}
			name.Section, name.Subsection, _ = strings.Cut(whole, ".")
			rest = rest[len(match[0]):]
			continue
		}
		match := keyStart.FindStringSubmatch(rest)
		if match == nil {
			return nil, nil, errNoSettings
		}
		name.Key, rest = strings.ToLower(match[1]), rest[len(match[0]):]
		value := ""
		if match[2] == "=" {
			if value, rest, err = cutValue(rest); err != nil {
				return nil, nil, err
			}
		}
		values[name], order = value, append(order, name)
	}
}

var escapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`}

// cutValue reads up to a comment or the end of a line that is not continued. text ends with a newline.
func cutValue(text string) (value, rest string, err error) {
	var read []byte
	// end leaves out the blanks after the last thing that counts.
	end, isQuoted, i := 0, false, 0
	for ; i < len(text) && text[i] != '\n' && (isQuoted || text[i] != '#' && text[i] != ';'); i++ {
		switch c := text[i]; {
		case !isQuoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(read) > 0 {
				read = append(read, c)
			}
			continue
		case c == '"':
			isQuoted = !isQuoted
		case c == '\\':
			i++
			meaning, isKnown := escapes[text[i]]
			if !isKnown {
				return "", "", errNoSettings
			}
			read = append(read, meaning...)
		default:
			read = append(read, c)
		}
		end = len(read)
	}
	if isQuoted {
		return "", "", errNoSettings
	}
	value, _, _ = strings.Cut(string(read[:end]), "\x00")
	return value, text[i:], nil
}
