package store

import (
	"encoding/hex"
	"fmt"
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
