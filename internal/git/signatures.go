package git

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/fault"
	"gitsnap/internal/store"
	"gitsnap/internal/verify/signature"
)

// SignaturesRequest asks whether trusted keys have signed some tips.
type SignaturesRequest struct {
	Trust signature.Trust
	Tips  []store.Tip
}

// CheckSignatures returns for each tip why it is refused, or "".
func (s Objects) CheckSignatures(request SignaturesRequest) ([]string, error) {
	scratch, err := s.Packs.Dir.MakeTemp()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	checker := signatureChecker{s, signature.NewVerifier(request.Trust, scratch)}
	refusals := make([]string, len(request.Tips))
	for i, tip := range request.Tips {
		switch err := checker.tip(tip, request.Trust.UnsignedSubmodules); {
		case fault.Is(err, fault.BadCommit):
			refusals[i] = err.Error()
		case err != nil:
			return nil, AsDamage(err)
		}
	}
	return refusals, nil
}

type signatureChecker struct {
	objects  Objects
	verifier *signature.Verifier
}

// tip lets a signed tag vouch for its commit. An unsigned one counts for no more than a branch.
func (c signatureChecker) tip(tip store.Tip, unsignedSubmodules bool) error {
	err := error(signature.ErrUnsigned)
	if tip.Object != tip.Commit {
		err = c.tag(tip.Object)
		if err != nil && !errors.Is(err, signature.ErrUnsigned) {
			return fmt.Errorf("in its tag, %w", err)
		}
	}
	if err != nil {
		err = c.commit(tip.Commit)
	}
	if err != nil || unsignedSubmodules {
		return err
	}
	for _, id := range tip.Submodules.IDs() {
		if err := c.commit(id); err != nil {
			return fmt.Errorf("in its submodule commit %s, %w, or set unsigned_submodules", id.Short(), err)
		}
	}
	return nil
}

func (c signatureChecker) commit(id store.ID) error {
	var commit object.Commit
	if err := c.objects.decode(id, plumbing.CommitObject, &commit); err != nil {
		return err
	}
	return c.verify(id, plumbing.CommitObject, signature.SplitCommit, "tree "+commit.TreeHash.String())
}

func (c signatureChecker) tag(id store.ID) error {
	var tag object.Tag
	if err := c.objects.decode(id, plumbing.TagObject, &tag); err != nil {
		return err
	}
	return c.verify(id, plumbing.TagObject, signature.SplitTag, "object "+tag.Target.String())
}

// verify demands that what is served is on the first line of what is signed, so that
// no header counts that was slipped in among the signature's own lines.
func (c signatureChecker) verify(id store.ID, kind plumbing.ObjectType, split func([]byte) signature.Signed, firstLine string) error {
	content, err := c.objects.read(id, kind)
	if err != nil {
		return err
	}
	signed := split(content)
	if !bytes.HasPrefix(signed.Payload, []byte(firstLine+"\n")) {
		return signature.ErrBad
	}
	return c.verifier.Verify(signed)
}
