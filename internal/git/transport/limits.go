package transport

import (
	"fmt"
	"io"

	"gitsnap/internal/fault"
)

const (
	// bytesPerRef is twice a usual line of a listing.
	bytesPerRef = 160
	// spareLines covers what a listing holds besides refs.
	spareLines = 1000
)

// lineLimit bounds what a server says before its pack, all of which is kept in memory.
type lineLimit struct {
	limit        int64
	lines, bytes int64
	previous     byte
	// isLifted is set once the pack begins.
	isLifted bool
}

func (g *lineLimit) isExceeded() bool {
	return !g.isLifted && (g.lines > g.limit+spareLines || g.bytes > (g.limit+spareLines)*bytesPerRef)
}

func (g *lineLimit) tooMany() *fault.Error {
	return fault.New(fault.TooLarge, fmt.Sprintf("it lists more than %d refs, or as much text as that", g.limit),
		"Delete or hide some on the server, or raise gitsnap_max_refs.")
}

func (g *lineLimit) wrap(r io.Reader) io.Reader { return limitedLines{r, g} }

type limitedLines struct {
	io.Reader
	*lineLimit
}

func (g limitedLines) Read(p []byte) (int, error) {
	if g.isLifted {
		return g.Reader.Read(p)
	}
	n, err := g.Reader.Read(p)
	for _, b := range p[:n] {
		if b == '\n' && g.previous != '}' { // an annotated tag has a second line, which ends in ^{}
			g.lines++
		}
		g.previous = b
	}
	g.bytes += int64(n)
	if g.isExceeded() {
		return 0, g.tooMany()
	}
	return n, err
}
