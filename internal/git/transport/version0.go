package transport

import (
	"errors"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"gitsnap/internal/store"
)

// version0 speaks gitprotocol-pack(5), in which the greeting lists every ref.
type version0 struct {
	ask        asker
	advertised *packp.AdvRefs
}

func newVersion0(greeting io.Reader, ask asker) (protocol, error) {
	v := version0{ask, packp.NewAdvRefs()}
	if err := v.advertised.Decode(greeting); err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, err
	}
	// Each pack must stand by itself. multi_ack stays, as Azure DevOps demands it.
	v.advertised.Capabilities.Delete(capability.ThinPack)
	return v, nil
}

func (v version0) list([]string) (Listing, error) {
	listing := Listing{Refs: make(map[string]store.ID, len(v.advertised.References)+1)}
	for name, hash := range v.advertised.References {
		listing.Refs[name] = store.ID(hash)
	}
	if v.advertised.Head != nil {
		listing.Refs[head] = store.ID(*v.advertised.Head)
	}
	for _, symref := range v.advertised.Capabilities.Get(capability.SymRef) {
		if target, isHead := strings.CutPrefix(symref, head+":"); isHead {
			listing.Head = target
		}
	}
	return listing, nil
}

func (v version0) takesAnyCommit() bool {
	return v.advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant)
}

func (v version0) pack(want Want) (io.Reader, error) {
	offers := v.advertised.Capabilities
	upload := packp.NewUploadPackRequestFromCapabilities(offers)
	upload.Wants, upload.Haves = hashes(want.IDs), hashes(want.Haves)
	var err error
	if offers.Supports(capability.NoProgress) {
		err = upload.Capabilities.Set(capability.NoProgress)
	}
	if want.Depth > 0 && offers.Supports(capability.Shallow) {
		upload.Depth, upload.Shallows = packp.DepthCommits(want.Depth), hashes(want.shallows())
		err = errors.Join(err, upload.Capabilities.Set(capability.Shallow))
	}
	// go-git reads the answers of multi_ack as long as all haves are sent at once.
	var request strings.Builder
	if err := errors.Join(err, upload.UploadRequest.Encode(&request), upload.UploadHaves.Encode(&request, false)); err != nil {
		return nil, err
	}
	answer, err := v.ask(request.String() + packet("done"))
	if err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(upload)
	if err := response.Decode(io.NopCloser(answer)); err != nil {
		return nil, err
	}
	if offers.Supports(capability.Sideband64k) || offers.Supports(capability.Sideband) {
		return demultiplexed(response), nil
	}
	return response, nil
}

// demultiplexed takes a pack from among the server's messages.
func demultiplexed(answer io.Reader) io.Reader {
	return sideband.NewDemuxer(sideband.Sideband64k, answer)
}

func hashes(ids []store.ID) []plumbing.Hash {
	converted := make([]plumbing.Hash, len(ids))
	for i, id := range ids {
		converted[i] = plumbing.Hash(id)
	}
	return converted
}
