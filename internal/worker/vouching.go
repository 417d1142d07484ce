package worker

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"gitsnap/internal/signature"
	"gitsnap/internal/store"
)

// Vouching says which commits may send the master to the servers that they name. With no Trusts, all may.
type Vouching struct {
	// Trusts has the keys of each entry that demands signatures. One that accepts the commit is enough.
	Trusts []signature.Trust
	// Tags gives the annotated tags of each commit.
	Tags map[store.ID][]store.ID
	// Exempt and ExemptPrefixes name the commits that an entry which demands none serves.
	Exempt         map[store.ID]bool
	ExemptPrefixes []string
}

// distrust says why the parts that a tip lacks must not be fetched, with the fix, or returns "". The
// submodules that have arrived count too, since they name servers of their own.
func (c *composer) distrust(tip store.Tip, lacks []lack) (refusal string, err error) {
	v := c.Vouching
	isNamed := func(prefix string) bool { return strings.HasPrefix(tip.Commit.String(), prefix) }
	if len(lacks) == 0 || len(v.Trusts) == 0 || v.Exempt[tip.Commit] || slices.ContainsFunc(v.ExemptPrefixes, isNamed) {
		return "", nil
	}
	tip.Submodules = store.ListOf(slices.DeleteFunc(tip.Submodules.IDs(), func(id store.ID) bool {
		return slices.ContainsFunc(lacks, func(l lack) bool { return l.Commit == id })
	})...)
	scratch, err := c.Packs.Dir.MakeTemp()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	for _, trust := range v.Trusts {
		dir, err := os.MkdirTemp(scratch, "")
		if err != nil {
			return "", err
		}
		checker := signatureChecker{c.objects, signature.NewVerifier(trust, dir)}
		for _, tip.Object = range append(slices.Clone(v.Tags[tip.Commit]), tip.Commit) {
			if _, err := c.objects.locate(tip.Object); err != nil {
				continue // a tag that the remote has deleted
			}
			found, err := checker.refusal(tip, trust.UnsignedSubmodules)
			if found == "" {
				return "", err
			}
			refusal = cmp.Or(refusal, found)
		}
	}
	return refusal, nil
}
