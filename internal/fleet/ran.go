package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// MaxCommits is how many commits are known with all who ran them. Those that were last run longest ago go first.
	MaxCommits = 1000
	// chunkSize keeps the line short that the journal gets when a minion runs a commit.
	chunkSize = 1024
)

// ran has a bit for each commit and minion, so its size does not depend on the number of runs. It is keyed by commit and by chunk.Index.
type ran map[string]map[int]*chunk

// chunk has the bits of the minions whose numbers start at Index times the chunkSize.
type chunk struct {
	Commit string `json:"commit"`
	Index  int    `json:"index"`
	Bits   []byte `json:"bits"`
	// At is when one of them last ran the commit, within an hour.
	At time.Time `json:"at"`
}

func (c *chunk) key() string { return fmt.Sprintf("%s%s %d", ranKey, c.Commit, c.Index) }

// end is past the number of each of its minions.
func (c *chunk) end() int { return c.Index*chunkSize + 8*len(c.Bits) }

func (c *chunk) has(number int) bool {
	return c != nil && number < c.end() && c.Bits[number%chunkSize/8]&(1<<(number%8)) != 0
}

func (r ran) put(c *chunk) {
	if r[c.Commit] == nil {
		r[c.Commit] = map[int]*chunk{}
	}
	r[c.Commit][c.Index] = c
}

// add returns the chunk if the journal must know of the change.
func (r ran) add(commit string, number int, at time.Time) *chunk {
	c := r[commit][number/chunkSize]
	if c.has(number) && at.Sub(c.At) < time.Hour {
		return nil
	}
	if c == nil {
		c = &chunk{Commit: commit, Index: number / chunkSize}
		r.put(c)
	}
	for number >= c.end() {
		c.Bits = append(c.Bits, 0)
	}
	c.Bits[number%chunkSize/8] |= 1 << (number % 8)
	c.At = at.UTC()
	return c
}

func (r ran) has(commit string, number int) bool { return r[commit][number/chunkSize].has(number) }

func (r ran) lastRun(commit string) (at time.Time) {
	for _, c := range r[commit] {
		at = latest(at, c.At)
	}
	return at
}

// trim returns what it has removed.
func (r ran) trim() (forgotten []*chunk) {
	for len(r) > MaxCommits {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(r)), func(a, b string) int { return r.lastRun(a).Compare(r.lastRun(b)) })
		forgotten = slices.AppendSeq(forgotten, maps.Values(r[oldest]))
		delete(r, oldest)
	}
	return forgotten
}

func (r ran) withPrefix(prefix string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(r)), func(commit string) bool { return !strings.HasPrefix(commit, prefix) })
}
