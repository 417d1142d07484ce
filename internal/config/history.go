package config

import (
	"fmt"
	"math"
	"time"
)

// History bounds what is remembered of each remote and environment.
type History struct {
	// Length is how many earlier commits are kept, and Age for how long after they were replaced.
	Length int
	Age    time.Duration
}

func (s *settings) history() History {
	value, setAs := s.lookup("history_days")
	history := History{Age: time.Duration(s.toNumber(value, setAs, "days", 30, 36500) * float64(24*time.Hour))}
	value, setAs = s.lookup("history")
	if isOn, isFlag := parseFlag(fmt.Sprint(value)); isFlag && !isOn {
		return history
	} else if isFlag && fmt.Sprint(value) != "1" {
		value = nil
	}
	history.Length = int(math.Ceil(s.toNumber(value, setAs, "commits", 10, 1000)))
	return history
}
