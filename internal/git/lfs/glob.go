package lfs

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// compileGlob turns a pattern of gitignore(5) into an expression for bytewise paths. A malformed one gives nil.
func compileGlob(pattern string) *regexp.Regexp {
	var out strings.Builder
	pattern = bytewise(pattern)
	for at := 0; at < len(pattern); {
		token := globToken.FindString(pattern[at:])
		isWholeName := strings.HasPrefix(token, "**") && (at == 0 || pattern[at-1] == '/')
		at += len(token)
		switch {
		case token == `\`:
			return nil
		case isWholeName && strings.HasSuffix(token, "/"):
			out.WriteString(`(?:.*/)?`)
		case isWholeName && at == len(pattern):
			out.WriteString(`.*`)
		case token[0] == '*':
			out.WriteString(`[^/]*` + strings.TrimLeft(token, "*"))
		case token == "?":
			out.WriteString(`[^/]`)
		case token == "[":
			class, rest := readBracket(pattern[at:])
			if class == "" {
				return nil
			}
			out.WriteString(class)
			at = len(pattern) - len(rest)
		default:
			out.WriteString(regexp.QuoteMeta(strings.TrimPrefix(token, `\`)))
		}
	}
	compiled, _ := regexp.Compile(`(?s)^` + out.String() + `$`)
	return compiled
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

var (
	// globToken is an escaped character, stars or any other character.
	globToken = regexp.MustCompile(`(?s)^(?:\\.|\*+/?|.)`)
	// bracketMember is a named class, or a character and perhaps the end of its range.
	bracketMember = regexp.MustCompile(`(?s)^(?:\[:([^\]]*):\]|(?:\\(.)|(.))(?:-(?:\\(.)|([^\]])))?)`)
)

// namedClasses gives each as the ends of its ranges.
var namedClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "\t\t  ", "cntrl": "\x00\x1f\x7f\x7f", "digit": "09", "graph": "!~",
	"lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "\t\n\r\r  ", "upper": "AZ", "xdigit": "09AFaf",
}

// readBracket takes what follows an opening bracket. The class is empty if that is malformed.
func readBracket(text string) (class, rest string) {
	isNegated := strings.HasPrefix(text, "!") || strings.HasPrefix(text, "^")
	if isNegated {
		text = text[1:]
	}
	var ends []rune
	for len(ends) == 0 || !strings.HasPrefix(text, "]") {
		member := bracketMember.FindStringSubmatch(text)
		if member == nil {
			return "", ""
		}
		// The start of a range counts even if its end comes before it.
		low, high := member[2]+member[3], member[4]+member[5]
		ranges := low + low
		if high != "" {
			ranges += low + high
		} else if low == "" {
			ranges = namedClasses[member[1]]
			if ranges == "" {
				return "", ""
			}
		}
		ends, text = append(ends, []rune(ranges)...), text[len(member[0]):]
	}
	return classWithoutSlash(ends, isNegated), text[1:]
}

func classWithoutSlash(ends []rune, isNegated bool) string {
	// No byte becomes U+0100, which keeps the class from being empty.
	class := []byte(`[\x{100}`)
	if isNegated {
		class = []byte("[^/")
	}
	for i := 0; i < len(ends); i += 2 {
		for _, part := range [][2]rune{{ends[i], min(ends[i+1], '/'-1)}, {max(ends[i], '/'+1), ends[i+1]}} {
			if part[0] <= part[1] {
				class = fmt.Appendf(class, `\x%02x-\x%02x`, part[0], part[1])
			}
		}
	}
	return string(class) + "]"
}
