package git

import (
	"bytes"
	"errors"
	"strings"

	"github.com/go-git/gcfg"
)

// Setting names a value in a file of git's config format. Section and key are in lower case.
type Setting struct{ Section, Subsection, Key string }

// ParseSettings returns the last value of each setting, and the settings in their order. It follows no include.
func ParseSettings(content []byte) (values map[Setting]string, order []Setting, err error) {
	values = map[Setting]string{}
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	err = gcfg.ReadWithCallback(bytes.NewReader(content), func(section, subsection, key, value string, _ bool) error {
		name := Setting{strings.ToLower(section), subsection, strings.ToLower(key)}
		values[name], order = value, append(order, name)
		return nil
	})
	if err != nil {
		// The parser's own words may quote a line that holds a token.
		return nil, nil, errors.New("it is not in git's config format")
	}
	return values, order, nil
}
