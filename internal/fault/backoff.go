package fault

import (
	"math/rand/v2"
	"time"
)

// MaxPause bounds the pause that a server can ask for.
const MaxPause = time.Hour

// Backoff is the pause after some failures in a row of what is polled at an interval, with up to a fifth added as jitter.
func (r Reason) Backoff(failures int, interval time.Duration) time.Duration {
	pause, longest := min(interval, 2*time.Second), max(interval, time.Minute)
	if r == Rejected || r == TooLarge {
		pause, longest = 2*interval, max(interval, 15*time.Minute)
	}
	for ; failures > 1 && pause < longest; failures-- {
		pause *= 2
	}
	pause = min(pause, longest)
	return pause + rand.N(pause/5)
}

// Wait is the Backoff, or the server's Pause if that is longer.
func (e *Error) Wait(failures int, interval time.Duration) time.Duration {
	return max(e.Reason.Backoff(failures, interval), e.Pause)
}
