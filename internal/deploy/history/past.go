package history

import (
	"errors"
	"math"
	"slices"

	"gitsnap/internal/store"
)

// Past is what an environment was served at one time, by entry.
type Past struct {
	Serving map[string]Served
	// Until is the number of the update that came next.
	Until int64
}

// Now is later than every update.
const Now = math.MaxInt64

// The ways in which a look into the past fails.
var (
	ErrNoEarlier = errors.New("the history has nothing that it served earlier")
	ErrTrimmed   = errors.New("the history does not go back that far")
	ErrRefused   = errors.New("it could not be served then")
)

// IsBad reports whether an entry's commit is to be passed over.
type IsBad func(entry string, commit store.ID) bool

// Previous undoes the last update before until that changed the environment. It passes over times
// when the environment was refused. An entry that served a bad commit then goes further back, alone.
func (h *History) Previous(entries []string, env string, until int64, isBad IsBad) (Past, error) {
	defer h.lock()()
	for {
		var last int64
		for _, entry := range entries {
			if s := h.entries[entry][env]; s != nil {
				for _, record := range s.Records {
					if record.Update < until {
						last = max(last, record.Update)
					}
				}
			}
		}
		if last == 0 {
			return Past{}, ErrNoEarlier
		}
		past, err := h.before(entries, env, last, isBad)
		until = last
		if !errors.Is(err, ErrRefused) {
			return past, err
		}
	}
}

// After returns what an update left. One that has not happened yet leaves nothing.
func (h *History) After(entries []string, env string, update int64) (Past, error) {
	defer h.lock()()
	if update < 0 || update > h.update {
		return Past{}, errors.New("there is no such update")
	}
	return h.before(entries, env, update+1, func(string, store.ID) bool { return false })
}

func (h *History) before(entries []string, env string, until int64, isBad IsBad) (Past, error) {
	past := Past{Serving: map[string]Served{}, Until: until}
	for _, entry := range entries {
		then, err := h.entries[entry][env].before(until, func(commit store.ID) bool { return isBad(entry, commit) })
		if err != nil {
			return Past{}, err
		}
		past.Serving[entry] = then
	}
	return past, nil
}

func (s *series) before(until int64, isBad func(store.ID) bool) (Served, error) {
	if s == nil {
		return Served{}, nil
	}
	hasPassed := false
	for _, record := range slices.Backward(s.Records) {
		switch {
		case record.Update >= until:
		case record.Refused && !hasPassed:
			return Served{}, ErrRefused
		case record.Refused || isBad(record.Tip.Commit):
			hasPassed = true
		default:
			return record.Served, nil
		}
	}
	switch {
	case s.Trimmed:
		return Served{}, ErrTrimmed
	case s.Records[0].Update == 0:
		return Served{}, ErrNoEarlier
	}
	return Served{}, nil
}

// LastGood returns the newest commit of an entry and environment that is not bad, or the zero value.
func (h *History) LastGood(entry, env string, bad []store.ID) Served {
	for _, record := range slices.Backward(h.Of(entry, env)) {
		if !record.Tip.Commit.IsZero() && !slices.Contains(bad, record.Tip.Commit) {
			return record.Served
		}
	}
	return Served{}
}
