package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// YAML reads the refs 1.1 and 1.10 as one number. So which was meant is left open until the remote's refs are known.

func (s *settings) ref(name, fallback string) string {
	if text := s.toRef(s.lookup(name)); text != "" {
		return text
	}
	return fallback
}

// toRef gives a decimal number its shortest spelling, and notes it.
func (s *settings) toRef(value any, setAs string) string {
	number, isNumber := value.(float64)
	if !isNumber {
		return strings.TrimSpace(s.toText(value, setAs))
	}
	text := spellNumber(number)
	if s.numbers == nil {
		s.numbers = map[string]string{}
	}
	s.numbers[text] = setAs
	return text
}

func spellNumber(number float64) string {
	text := strconv.FormatFloat(number, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// spellings returns what reads as a number, with as many zeros as anyone pads one with.
func spellings(number string) (all []string) {
	for before := range 4 {
		for after := range 8 {
			all = append(all, strings.Repeat("0", before)+number+strings.Repeat("0", after))
		}
	}
	return all
}

// spell replaces each number among some refs by the one spelling that exists, if there is any.
func (r *Remote) spell(exists func(name string) bool, refs ...*string) error {
	for _, ref := range refs {
		setAs, isNumber := r.numbers[*ref]
		if !isNumber {
			continue
		}
		switch found := slices.DeleteFunc(spellings(*ref), func(name string) bool { return !exists(name) }); len(found) {
		case 0:
		case 1:
			*ref = found[0]
		default:
			return fmt.Errorf("%s is a decimal number, and YAML reads both %q and %q as that. Put the value in quotes", setAs, found[0], found[1])
		}
	}
	return nil
}

// Spelt returns the entry with the refs that its numbers stand for.
func (r *FileRemote) Spelt(exists func(name string) bool) (*FileRemote, error) {
	if len(r.numbers) == 0 {
		return r, nil
	}
	spelt := *r
	spelt.Envs = maps.Clone(r.Envs)
	for name, env := range r.Envs {
		if err := r.spell(exists, &env.Ref); err != nil {
			return r, err
		}
		spelt.Envs[name] = env
	}
	return &spelt, r.spell(exists, &spelt.Base, &spelt.Fallback, &spelt.AllSaltenvs)
}

// Spelt is as for a FileRemote.
func (r *PillarRemote) Spelt(exists func(name string) bool) (*PillarRemote, error) {
	if len(r.numbers) == 0 {
		return r, nil
	}
	spelt := *r
	return &spelt, r.spell(exists, &spelt.Ref, &spelt.Base, &spelt.Fallback, &spelt.AllSaltenvs)
}
