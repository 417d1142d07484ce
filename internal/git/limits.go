package git

import (
	"io"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git/pack"
)

const (
	// maxStructureSize bounds a commit, tag or tree, which is read whole. It holds a million names.
	maxStructureSize config.Size = 64 << 20
	// indexCost is the memory that indexing takes for each object, and counts towards the pack's size.
	indexCost = 256
)

func tooLargeStructure(kind pack.Kind) *fault.Error {
	return fault.Bad("it has a %s object of more than %v", kind, maxStructureSize)
}

// limitedPack breaks a fetch off with a BadCommit as soon as it shows to be over a limit.
type limitedPack struct {
	stream   io.Reader
	limits   config.Limits
	received int64
	// streamErr tells a failed transfer from a broken pack.
	streamErr error
}

func (g *limitedPack) Read(p []byte) (int, error) {
	n, err := g.stream.Read(p)
	g.received += int64(n)
	if g.received > int64(g.limits.PackSize) {
		return 0, g.overPackSize()
	}
	if err != nil && err != io.EOF {
		g.streamErr = err
	}
	return n, err
}

func (g *limitedPack) Count(objects int64) error {
	if objects*indexCost > int64(g.limits.PackSize) {
		return g.overPackSize()
	}
	return nil
}

func (g *limitedPack) overPackSize() error {
	return fault.OverLimit("max_pack_size", "fetching it takes more than %v", g.limits.PackSize)
}

func (g *limitedPack) Object(kind pack.Kind, size int64) error {
	isFile := kind == plumbing.BlobObject || kind.IsDelta() && size > int64(maxStructureSize)
	switch {
	case isFile && size > int64(g.limits.FileSize):
		return fault.OverLimit("max_file_size", "it or its history has a file of %v, which is more than %v", config.Size(size), g.limits.FileSize)
	case !isFile && size > int64(maxStructureSize):
		return tooLargeStructure(kind)
	}
	return nil
}
