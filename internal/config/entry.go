package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gitsnap/internal/giturl"
)

// asList reads a lone value as a list of one.
func asList(value any) []any {
	switch v := value.(type) {
	case nil:
		return nil
	case []any:
		return v
	}
	return []any{value}
}

// parseEntry splits an entry into its heading ("URL" or "ref URL") and its
// options, and has read interpret them. Any error names the entry.
func (p *parser) parseEntry(r role, where string, entry any, read func(heading string, s *settings)) error {
	heading, own, err := splitEntry(r, entry)
	if err == nil {
		s := &settings{parser: p, role: r, own: own, read: map[string]any{}}
		read(heading, s)
		for _, name := range slices.Sorted(maps.Keys(own)) {
			if own[name] == nil {
				p.warn("%s (%s): %s has no value, so it counts as unset. Give it one, or check its sdb:// key", where, giturl.Redact(heading), name)
			}
		}
		err = s.err
	}
	switch {
	case err == nil:
		return nil
	case heading == "":
		return fmt.Errorf("%s: %w", where, err)
	}
	return fmt.Errorf("%s (%s): %w", where, giturl.Redact(heading), err)
}

func splitEntry(r role, entry any) (heading string, own map[string]any, err error) {
	var options any
	switch v := entry.(type) {
	case string:
		heading = v
	case map[string]any:
		if len(v) != 1 {
			return likeliestHeading(v), nil, fmt.Errorf("an entry is one URL. Start each URL with a dash, "+
				"and write its options beneath it as %s", giturl.OptionForm)
		}
		for key, value := range v {
			heading, options = key, value
		}
	case nil:
	default:
		return "", nil, fmt.Errorf("expected a repository URL, got %s. Write one URL after each dash", describe(entry))
	}

	heading = strings.TrimSpace(heading)
	if heading == "" {
		return "", nil, errors.New("the entry is empty. Give it a repository URL or remove it")
	}
	name, _, _ := strings.Cut(heading, ":")
	if word, rest, _ := strings.Cut(name, " "); name == heading && !strings.HasPrefix(rest, "/") {
		name = word // and not a branch of that name before a URL
	}
	if slices.Contains(r.entryNames(), name) {
		return "", nil, fmt.Errorf("%q is an option, not a repository. End the URL above it with a colon "+
			"and indent the option beneath that", name)
	}
	if own, err = pairs(options); err != nil {
		return heading, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if !slices.Contains(r.entryNames(), name) {
			return heading, nil, unknownOption(name, r.entryNames())
		}
	}
	return heading, own, nil
}

func likeliestHeading(entry map[string]any) string {
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if strings.ContainsAny(key, "/@") {
			return key
		}
	}
	return ""
}

// pairs reads Salt's list of one-key maps, or a plain map.
func pairs(value any) (map[string]any, error) {
	merged := map[string]any{}
	for i, item := range asList(value) {
		pair, isMap := item.(map[string]any)
		if !isMap {
			// The item is not shown, since it may be "password:hunter2".
			return nil, fmt.Errorf("option %d is not written as %s", i+1, giturl.OptionForm)
		}
		maps.Copy(merged, pair)
	}
	return merged, nil
}

// describe names a value's type and never its content.
func describe(value any) string {
	switch value.(type) {
	case string:
		return "text"
	case bool:
		return "a boolean"
	case []any:
		return "a list"
	case map[string]any:
		return "a mapping"
	case nil:
		return "nothing"
	}
	return "a number"
}
