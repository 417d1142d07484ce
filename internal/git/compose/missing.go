package compose

import (
	"cmp"
	"fmt"
	"strings"

	"gitsnap/internal/fault"
	"gitsnap/internal/store"
)

// missing is a dependency that the packs do not hold, at one place of a commit.
type missing struct {
	Dependency
	path string
	// These are set only with listsLFS. unusable says why no fetch can bring the file, with the fix.
	pointer  store.ID
	unusable string
}

// explain has no fix for one that has not been tried.
func (m missing) explain(failed map[Dependency]fault.Error) (cause, fix string) {
	why, hasFailed := failed[m.Dependency]
	if !hasFailed {
		return m.String() + " has not been fetched", ""
	}
	return m.String() + " cannot be had: " + why.Cause,
		cmp.Or(strings.TrimSuffix(why.Fix, "."), "Check that server, and run salt-run gitsnap.update")
}

func (m missing) String() string {
	if m.IsLFS {
		return fmt.Sprintf("its LFS file %.200q (from %s)", m.path, cmp.Or(m.Server, m.URL))
	}
	return fmt.Sprintf("its submodule %.200q (%s at %s)", m.path, m.URL, m.Commit.Short())
}
