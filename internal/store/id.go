package store

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// ID names a git object.
type ID [20]byte

// ParseID reads 40 hex digits.
func ParseID(text string) (ID, error) {
	var id ID
	err := id.UnmarshalText([]byte(text))
	return id, err
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Text is String, but empty for the zero id.
func (id ID) Text() string {
	if id.IsZero() {
		return ""
	}
	return id.String()
}

// Short is the form for messages.
func (id ID) Short() string { return id.String()[:7] }

// IsZero reports whether id names nothing.
func (id ID) IsZero() bool { return id == ID{} }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return fmt.Errorf("object id has %d characters, not 40", len(text))
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// IDList is a set of ids as text, so that what holds it can be compared.
type IDList string

// ListOf sorts ids and drops repeats.
func ListOf(ids ...ID) IDList {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = id.String()
	}
	slices.Sort(texts)
	return IDList(strings.Join(slices.Compact(texts), " "))
}

// IDs undoes ListOf.
func (l IDList) IDs() (ids []ID) {
	for text := range strings.FieldsSeq(string(l)) {
		id, _ := ParseID(text) // a malformed one names nothing
		ids = append(ids, id)
	}
	return ids
}

// Sorted drops repeats too.
func Sorted(ids iter.Seq[ID]) []ID {
	return slices.Compact(slices.SortedFunc(ids, func(a, b ID) int { return bytes.Compare(a[:], b[:]) }))
}
