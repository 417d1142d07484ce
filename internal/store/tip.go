package store

import (
	"fmt"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// Tip is where a ref points. Everything under Tree is in the packs. With submodules or
// LFS, Tree is not the commit's own, but one that has those in their places.
type Tip struct {
	// Object differs from Commit for an annotated tag. Commit is zero for a tag of a tree or blob.
	Object ID `json:"object"`
	Commit ID `json:"commit,omitzero"`
	Tree   ID `json:"tree,omitzero"`
	// Entries counts the paths in the commit.
	Entries int64 `json:"entries,omitempty"`
	// Fault says why the commit is unsafe to serve under any policy.
	Fault string `json:"flaw,omitempty"`
	// Option names the limit that the commit is over, if there is one.
	Option string `json:"option,omitempty"`
	// Unfetched says that the fetch was broken off at that limit. Commit is then Object, even for a tag.
	Unfetched bool `json:"unfetched,omitempty"`
	// Submodules holds the commits of other repositories that are part of Tree, at any depth.
	Submodules IDList `json:"submodules,omitempty"`
	// Fix is the remedy for a fault in the commit's submodules or LFS files.
	Fix string `json:"fix,omitempty"`
	// Lacking says that the fault is a submodule or an LFS file that may yet arrive. Tree then holds the others, so that they are kept.
	Lacking bool `json:"lacking,omitempty"`
}

// Refused returns the tip of a commit that is bad.
func (t Tip) Refused(bad *fault.Error) Tip {
	t.Fault, t.Option, t.Fix = bad.Cause, bad.Option, bad.Fix
	return t
}

// Refusal says why policy does not let the tip be served, or is empty.
func (t Tip) Refusal(policy config.Policy) string {
	switch {
	case t.Entries > policy.MaxEntries:
		return fmt.Sprintf("commit %s is refused: it has more than %d paths. Push a smaller one or raise gitsnap_max_entries",
			t.Commit.Short(), policy.MaxEntries)
	case t.Fix != "":
		return fmt.Sprintf("commit %s is refused: %s. %s", t.Commit.Short(), t.Fault, t.Fix)
	case t.Fault != "":
		fix := "Push a commit without that"
		if t.Unfetched {
			fix = "Take that out of the ref's history"
		}
		if t.Option != "" {
			fix += ", or raise gitsnap_" + t.Option
		}
		return fmt.Sprintf("commit %s is refused: %s. %s", t.Commit.Short(), t.Fault, fix)
	}
	return ""
}
