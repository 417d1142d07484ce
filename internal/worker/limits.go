package worker

import (
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/worker/pack"
)

const (
	// maxStructureSize bounds a commit, tag or tree, which is read whole. It holds a million names.
	maxStructureSize config.Size = 64 << 20
	// indexCost is the memory that indexing takes for each object, and counts towards the pack's size.
	indexCost = 256
	// bytesPerRef is twice a usual line of a listing.
	bytesPerRef = 160
	// spareLines covers what a listing holds besides refs.
	spareLines = 1000
)

func tooLargeStructure(kind pack.Kind) *snapshot.Flaw {
	return &snapshot.Flaw{Cause: fmt.Sprintf("it has a %s object of more than %v", kind, maxStructureSize)}
}

// packGuard breaks a download off with a *snapshot.Flaw as soon as it shows to be over a limit.
type packGuard struct {
	stream   io.Reader
	limits   config.Limits
	received int64
	// streamErr tells a failed download from a broken pack.
	streamErr error
}

func (g *packGuard) Read(p []byte) (int, error) {
	n, err := g.stream.Read(p)
	if g.received += int64(n); g.received > int64(g.limits.PackSize) {
		return 0, g.overPackSize()
	}
	if err != nil && err != io.EOF {
		g.streamErr = err
	}
	return n, err
}

func (g *packGuard) Count(objects int64) error {
	if objects*indexCost > int64(g.limits.PackSize) {
		return g.overPackSize()
	}
	return nil
}

func (g *packGuard) overPackSize() error {
	return &snapshot.Flaw{Cause: fmt.Sprintf("fetching it takes more than %v", g.limits.PackSize), Option: "max_pack_size"}
}

func (g *packGuard) Object(kind pack.Kind, size int64) error {
	isFile := kind == plumbing.BlobObject || kind.IsDelta() && size > int64(maxStructureSize)
	switch {
	case isFile && size > int64(g.limits.FileSize):
		return &snapshot.Flaw{
			Cause:  fmt.Sprintf("it or its history has a file of %v, which is more than %v", config.Size(size), g.limits.FileSize),
			Option: "max_file_size",
		}
	case !isFile && size > int64(maxStructureSize):
		return tooLargeStructure(kind)
	}
	return nil
}

// lineGuard bounds what a server says before its pack, all of which go-git keeps in memory.
type lineGuard struct {
	limit        int64
	lines, bytes int64
	previous     byte
	// isLifted is set once the pack begins.
	isLifted bool
}

func (g *lineGuard) isExceeded() bool {
	return !g.isLifted && (g.lines > g.limit+spareLines || g.bytes > (g.limit+spareLines)*bytesPerRef)
}

func (g *lineGuard) failure() *Failure {
	return &Failure{TooLarge, fmt.Sprintf("it lists more than %d refs, or as much text as that", g.limit),
		"Delete or hide some on the server, or raise gitsnap_max_refs."}
}

func (g *lineGuard) wrap(r io.Reader) io.Reader { return guardedLines{r, g} }

type guardedLines struct {
	io.Reader
	*lineGuard
}

func (g guardedLines) Read(p []byte) (int, error) {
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
	if g.bytes += int64(n); g.isExceeded() {
		return 0, g.failure()
	}
	return n, err
}
