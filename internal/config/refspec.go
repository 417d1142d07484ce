package config

import (
	"regexp"
	"strings"
)

// The namespaces under which fetched refs are stored and served.
const (
	BranchPrefix = "refs/heads/"
	TagPrefix    = "refs/tags/"
)

// Refspec maps a remote's refs to branches or tags. Both sides have one "*" or none.
type Refspec struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Map returns the name under which the remote's ref is served.
func (r Refspec) Map(ref string) (string, bool) {
	prefix, suffix, isPattern := strings.Cut(r.From, "*")
	if !isPattern {
		return r.To, ref == r.From
	}
	rest, hasPrefix := strings.CutPrefix(ref, prefix)
	matched, hasSuffix := strings.CutSuffix(rest, suffix)
	return strings.Replace(r.To, "*", matched, 1), hasPrefix && hasSuffix
}

func (s *settings) refspecs() []Refspec {
	var refspecs []Refspec
	for _, text := range s.list("refspecs", "+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*") {
		from, to, _ := strings.Cut(strings.TrimPrefix(text, "+"), ":")
		stars := strings.Count(from, "*")
		if from == "" || to == "" || stars > 1 || stars != strings.Count(to, "*") {
			s.fail("refspec %q is malformed. Write it like +refs/heads/*:refs/remotes/origin/*", text)
			continue
		}
		if !strings.HasPrefix(from, "refs/") {
			from = BranchPrefix + from
		}
		if branch, isBranch := strings.CutPrefix(to, "refs/remotes/origin/"); isBranch {
			refspecs = append(refspecs, Refspec{From: from, To: BranchPrefix + branch})
		} else if strings.HasPrefix(to, TagPrefix) {
			refspecs = append(refspecs, Refspec{From: from, To: to})
		} else {
			s.warn("ignoring refspec %q: only refs mapped under refs/remotes/origin/ or refs/tags/ are served", text)
		}
	}
	if len(refspecs) == 0 {
		s.fail("refspecs maps nothing under refs/remotes/origin/ or refs/tags/. Remove the option to fetch all branches and tags")
	}
	return refspecs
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
