package history

import (
	"errors"
	"math"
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

// Previous undoes the last update before until that changed the environment. It passes
// over times when the environment was refused.
func (b *Book) Previous(entries []string, env string, until int64) (Past, error) {
	defer b.lock()()
	for {
		var last int64
		for _, entry := range entries {
			if s := b.entries[entry][env]; s != nil {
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
		past, err := b.before(entries, env, last)
		if until = last; !errors.Is(err, ErrRefused) {
			return past, err
		}
	}
}

// After returns what an update left. One that has not happened yet leaves nothing.
func (b *Book) After(entries []string, env string, update int64) (Past, error) {
	defer b.lock()()
	if update < 0 || update > b.update {
		return Past{}, errors.New("there is no such update")
	}
	return b.before(entries, env, update+1)
}

func (b *Book) before(entries []string, env string, until int64) (Past, error) {
	past, isEmpty := Past{Serving: map[string]Served{}, Until: until}, true
	for _, entry := range entries {
		var then Served
		if s := b.entries[entry][env]; s != nil {
			if s.Trimmed && s.Records[0].Update >= until {
				return Past{}, ErrTrimmed
			}
			for _, record := range s.Records {
				if record.Update < until {
					then = record.Served
				}
			}
		}
		if then.Refused {
			return Past{}, ErrRefused
		}
		past.Serving[entry], isEmpty = then, isEmpty && then.Tip.Commit.IsZero()
	}
	if isEmpty {
		return Past{}, ErrNoEarlier
	}
	return past, nil
}
