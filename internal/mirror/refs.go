package mirror

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gitsnap/internal/store"
)

// maxHaves is enough to keep packs small, and few enough for one round with any server.
const maxHaves = 256

// isUsable reports whether a ref can name an environment, which Salt sends as text and uses in paths.
func isUsable(ref string) bool {
	return utf8.ValidString(ref) && !strings.ContainsFunc(ref, unicode.IsControl) &&
		!strings.Contains(ref, "..") && !strings.Contains(ref+"/", "//")
}

// tipsByObject indexes what is already here and verified.
func tipsByObject(refs map[string]store.Tip) map[store.ID]store.Tip {
	tips := map[store.ID]store.Tip{}
	for _, tip := range refs {
		tips[tip.Object] = tip
		if !tip.Commit.IsZero() {
			tip.Object = tip.Commit
			tips[tip.Commit] = tip
		}
	}
	return tips
}

func wants(targets map[string]store.ID, known map[store.ID]store.Tip) []store.ID {
	wanted := map[store.ID]bool{}
	for _, id := range targets {
		if _, isKnown := known[id]; !isKnown {
			wanted[id] = true
		}
	}
	return slices.Collect(maps.Keys(wanted))
}

// haves puts first the old tips of the refs that moved, which are likeliest
// to be ancestors of the wants, then branches, then tags.
func haves(previous map[string]store.Tip, targets map[string]store.ID) []store.ID {
	var moved, unmoved []string
	for _, name := range slices.Sorted(maps.Keys(previous)) {
		if previous[name].Object == targets[name] {
			unmoved = append(unmoved, name)
		} else {
			moved = append(moved, name)
		}
	}
	commits := commitsOf(previous, slices.Concat(moved, unmoved))
	return commits[:min(len(commits), maxHaves)]
}

// commitsOf returns the distinct commits of the named refs that are in the packs, in their order.
func commitsOf(refs map[string]store.Tip, names []string) []store.ID {
	var commits []store.ID
	seen := map[store.ID]bool{{}: true}
	for _, name := range names {
		if tip := refs[name]; !seen[tip.Commit] && !tip.Unfetched {
			seen[tip.Commit] = true
			commits = append(commits, tip.Commit)
		}
	}
	return commits
}
