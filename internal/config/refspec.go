package config

import (
	"regexp"
	"slices"
	"strings"
)

// The namespaces under which fetched refs are stored and served.
const (
	BranchPrefix = "refs/heads/"
	TagPrefix    = "refs/tags/"
)

// cloneBranches is where stock's clone keeps the branches that it serves.
const cloneBranches = "refs/remotes/origin/"

// Refspec maps a remote's refs to branches or tags. Both sides have one "*" or none.
type Refspec struct {
	From string `json:"from"`
	// To is empty if no refspec is to take the refs that From matches.
	To string `json:"to"`
	// Short is From as it was written without refs/. It is looked for elsewhere if there is no such branch.
	Short string `json:"-"`
}

// match returns what the star stands for.
func (r Refspec) match(ref string) (star string, matches bool) {
	prefix, suffix, isPattern := strings.Cut(r.From, "*")
	if !isPattern {
		return "", ref == r.From
	}
	rest, hasPrefix := strings.CutPrefix(ref, prefix)
	star, hasSuffix := strings.CutSuffix(rest, suffix)
	return star, hasPrefix && hasSuffix
}

// Prefixes returns the starts of all refs that the refspec may take. Without a star they are whole names, and the first that exists counts.
func (r Refspec) Prefixes() []string {
	prefix, _, _ := strings.Cut(r.From, "*")
	switch {
	case r.To == "":
		return nil
	case r.Short == "":
		return []string{prefix}
	}
	return []string{r.From, r.Short, "refs/" + r.Short, TagPrefix + r.Short, "refs/remotes/" + r.Short, "refs/remotes/" + r.Short + "/HEAD"}
}

// MapRefs returns a remote's refs under the names by which they are served. Where two map to one name, the first refspec wins.
func MapRefs[ID any](refspecs []Refspec, refs map[string]ID) map[string]ID {
	isExcluded := func(ref string) bool {
		return slices.ContainsFunc(refspecs, func(r Refspec) bool {
			_, matches := r.match(ref)
			return matches && r.To == ""
		})
	}
	mapped := map[string]ID{}
	for _, r := range slices.Backward(refspecs) {
		if strings.Contains(r.To, "*") {
			for ref, id := range refs {
				if star, matches := r.match(ref); matches && !isExcluded(ref) {
					mapped[strings.Replace(r.To, "*", star, 1)] = id
				}
			}
			continue
		}
		for _, ref := range r.Prefixes() {
			if id, exists := refs[ref]; exists {
				if !isExcluded(ref) {
					mapped[r.To] = id
				}
				break
			}
		}
	}
	return mapped
}

func (s *settings) refspecs() []Refspec {
	var refspecs []Refspec
	for _, text := range s.list("refspecs", "+refs/heads/*:"+cloneBranches+"*", "+refs/tags/*:refs/tags/*") {
		refspecs = append(refspecs, s.refspec(text)...)
	}
	if !slices.ContainsFunc(refspecs, func(r Refspec) bool { return r.To != "" }) {
		s.fail("refspecs maps nothing under refs/remotes/origin/ or refs/tags/. Remove the option to fetch all branches and tags")
	}
	return refspecs
}

// refspec returns those parts of one that matter to what is served.
func (s *settings) refspec(text string) []Refspec {
	excluded, isNegative := strings.CutPrefix(text, "^")
	from, to, _ := strings.Cut(strings.TrimPrefix(text, "+"), ":")
	stars := strings.Count(from, "*")
	switch {
	case isNegative && (excluded == "" || stars > 1 || strings.ContainsAny(excluded, " :^")):
		s.fail("refspec %q is malformed. Write it like ^refs/heads/wip/*", text)
		return nil
	case isNegative:
		if !strings.HasPrefix(excluded, "refs/") && excluded[0] != '*' {
			s.warn("refspec %q leaves out no branch or tag, as git compares whole names. Write it like ^refs/heads/wip/*", text)
		}
		return []Refspec{{From: excluded}}
	case stars > 1 || stars != strings.Count(to, "*") || to == "" && strings.ContainsAny(from, " ^"):
		s.fail("refspec %q is malformed. Write it like +refs/heads/*:refs/remotes/origin/*", text)
		return nil
	}

	short := ""
	if from == "" || from == "@" {
		from = "HEAD"
	}
	if !strings.HasPrefix(from, "refs/") {
		if stars == 0 {
			short = from
		}
		from = BranchPrefix + from
	}
	if stars == 0 && (strings.HasPrefix(to, "remotes/") || strings.HasPrefix(to, "tags/")) {
		to = "refs/" + to
	}
	var parts []Refspec
	start, end, _ := strings.Cut(to, "*")
	for _, space := range [][2]string{{cloneBranches, BranchPrefix}, {TagPrefix, TagPrefix}} {
		if name, isInside := strings.CutPrefix(to, space[0]); isInside {
			parts = append(parts, Refspec{From: from, To: space[1] + name, Short: short})
		} else if rest, isAround := strings.CutPrefix(space[0], start); isAround && stars == 1 { // as refs/*:refs/* is
			parts = append(parts, Refspec{From: strings.Replace(from, "*", rest+"*", 1), To: space[1] + "*" + end})
		}
	}
	if parts == nil {
		s.warn("ignoring refspec %q: only refs mapped under refs/remotes/origin/ or refs/tags/ are served", text)
	}
	return parts
}

// ParseRevision reads a ref as git does in stock's clone, where branches are
// known only as origin/<name>. A bare name is thus a tag.
func ParseRevision(revision string) (prefix, name string) {
	for _, spelling := range []string{"refs/remotes/origin/", "remotes/origin/", "origin/"} {
		if name, found := strings.CutPrefix(revision, spelling); found {
			return BranchPrefix, name
		}
	}
	if name, found := strings.CutPrefix(revision, TagPrefix); found {
		return TagPrefix, name
	}
	return TagPrefix, strings.TrimPrefix(revision, "tags/")
}

var commitPrefix = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)

// IsCommitPrefix reports whether a name could be the start of a commit's id.
func IsCommitPrefix(name string) bool { return commitPrefix.MatchString(name) }

// CommitPrefixes returns those of some names that may be commit ids, in lower case.
func CommitPrefixes(names []string) (prefixes []string) {
	for _, name := range names {
		if IsCommitPrefix(name) {
			prefixes = append(prefixes, strings.ToLower(name))
		}
	}
	return prefixes
}
