package bridge

import (
	"encoding/hex"
	"strconv"
	"strings"
)

// Ticket lets a client give the answer to a Find or a List again without asking, for the same Env and Path, to any
// minion at StepFiles. Each time, it must append a Repeat to Log, and then see that Log is neither deleted
// nor free of the daemon's flock. If it is, all tickets of that Log are void.
type Ticket struct {
	Log    string `msgpack:"log"`
	Number int    `msgpack:"number"`
	// Whole says that Content is all of the file. The ticket then covers its only chunk and its end, and else just its hash.
	Whole   bool   `msgpack:"whole"`
	Content []byte `msgpack:"content"`
	// Exempt lists the minions that no ticket of this Log covers.
	Exempt []string `msgpack:"exempt,omitempty"`
}

// Repeat tells of a request that a client has answered from a Ticket. One write holds a newline,
// the fields in decimal with Minion in hex, a space after each, and then a full stop and a newline.
type Repeat struct {
	Number int64
	// At is in Unix nanoseconds, and Offset is -1 for a hash or a list.
	At, Offset int64
	// Clock and Minion are those of the Caller.
	Clock  int64
	Minion string
}

// Reader returns the Find.Reader that the minion must have had.
func (r Repeat) Reader() string { return "minion " + r.Minion }

// ParseRepeat refuses a line that is torn.
func ParseRepeat(line string) (r Repeat, isWhole bool) {
	for _, number := range []*int64{&r.Number, &r.At, &r.Offset, &r.Clock} {
		var field string
		var err error
		field, line, _ = strings.Cut(line, " ")
		if *number, err = strconv.ParseInt(field, 10, 64); err != nil {
			return Repeat{}, false
		}
	}
	line, isWhole = strings.CutSuffix(line, " .\n")
	minion, err := hex.DecodeString(line)
	r.Minion = string(minion)
	return r, isWhole && err == nil
}
