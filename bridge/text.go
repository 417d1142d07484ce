package bridge

import (
	"strings"
	"unicode"
)

// Printable keeps text from a remote, a repository or a minion from forging log lines or driving a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		// A change of direction could make a line read as another.
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return '?'
		}
		return r
	}, text)
}

// AllPrintable changes texts in place.
func AllPrintable(texts []string) []string {
	for i, text := range texts {
		texts[i] = Printable(text)
	}
	return texts
}

// ErrorText is empty for nil.
func ErrorText(err error) string {
	if err == nil {
		return ""
	}
	return Printable(err.Error())
}
