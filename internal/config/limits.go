package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Limits bounds what a remote can make the master fetch and serve.
type Limits struct {
	TreeDepth   int   `json:"tree_depth"`
	Refs        int64 `json:"refs"`
	FileSize    Size  `json:"file_size"`
	PackSize    Size  `json:"pack_size"`
	MessageSize Size  `json:"message_size"`
}

// DefaultLimits is far above what a Salt repository needs.
var DefaultLimits = Limits{TreeDepth: 256, Refs: 1_000_000, FileSize: 4 << 30, PackSize: 16 << 30, MessageSize: 256 << 20}

// IsZero keeps the defaults out of a store's key.
func (l Limits) IsZero() bool { return l == DefaultLimits }

// Size is a number of bytes.
type Size int64

const sizeUnits = "KMGT"

func (s Size) String() string {
	number, unit := float64(s), "bytes"
	for i := 0; number >= 1024 && i < len(sizeUnits); i++ {
		number, unit = number/1024, sizeUnits[i:i+1]+"iB"
	}
	return strconv.FormatFloat(math.Ceil(number*100)/100, 'f', -1, 64) + " " + unit
}

func (s *settings) limits() Limits {
	value, setAs := s.lookup("max_tree_depth")
	// No path of more levels fits Linux's PATH_MAX.
	depth := s.toNumber(value, setAs, "directories", float64(DefaultLimits.TreeDepth), 2048)
	value, setAs = s.lookup("max_refs")
	refs := s.toNumber(value, setAs, "refs", float64(DefaultLimits.Refs), math.MaxInt32)
	return Limits{
		TreeDepth: int(math.Ceil(depth)), Refs: int64(math.Ceil(refs)),
		FileSize:    s.size("max_file_size", DefaultLimits.FileSize, 1<<10, 1<<40),
		PackSize:    s.size("max_pack_size", DefaultLimits.PackSize, 1<<10, 1<<40),
		MessageSize: s.messageSize(),
	}
}

func (s *settings) messageSize() Size {
	return s.size("max_message_size", DefaultLimits.MessageSize, 1<<20, 1<<30)
}

var sizePattern = regexp.MustCompile(`^([0-9.]+(?:E\+[0-9]+)?) *(?:([` + sizeUnits + `])I?B?|B|BYTES)?$`)

// size reads a number with an optional unit. As for git, each unit is 1,024 of the one before.
func (s *settings) size(name string, fallback, least, most Size) Size {
	value, setAs := s.lookup(name)
	if value == nil {
		return fallback
	}
	s.checkResolved(fmt.Sprint(value), setAs)
	if match := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(fmt.Sprint(value)))); match != nil {
		number, err := strconv.ParseFloat(match[1], 64)
		if match[2] != "" {
			number *= math.Pow(1024, float64(1+strings.Index(sizeUnits, match[2])))
		}
		if err == nil && number == 0 {
			return fallback
		}
		if err == nil && number >= float64(least) && number <= float64(most) {
			return Size(number)
		}
	}
	s.fail("%s must be a size from %v to %v, such as %v", setAs, least, most, fallback)
	return fallback
}
