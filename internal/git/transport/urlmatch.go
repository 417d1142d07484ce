package transport

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

// closeness ranks the keys of git's config that apply to a URL: by the length of their host, then that of their path, then by having a user.
type closeness [3]int

// matchURL reports whether the <url> of a key http.<url>.<name> applies to a target. git itself
// can be asked, but gives only one value of each key, and would have the target's user among its arguments.
func matchURL(text string, target *url.URL) (rank closeness, applies bool) {
	pattern, err := url.Parse(text)
	if err != nil || pattern.Scheme != target.Scheme || portOf(pattern) != portOf(target) ||
		pattern.User != nil && (target.User == nil || pattern.User.Username() != target.User.Username()) {
		return rank, false
	}
	labels := func(of *url.URL) []string { return strings.Split(strings.ToLower(of.Hostname()), ".") }
	dir := func(of *url.URL) string { return strings.TrimSuffix(path.Clean("/"+of.Path), "/") + "/" }
	rank = closeness{len(pattern.Hostname()), len(dir(pattern))}
	if pattern.User != nil {
		rank[2] = 1
	}
	isLike := func(wanted, label string) bool { return wanted == label || wanted == "*" }
	return rank, slices.EqualFunc(labels(pattern), labels(target), isLike) && strings.HasPrefix(dir(target), dir(pattern))
}
