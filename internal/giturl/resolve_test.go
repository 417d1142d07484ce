package giturl_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/giturl"
)

var resolutions = []struct{ parent, raw, want, problem string }{
	{parent: "https://host/ops/a.git", raw: "../b.git", want: "https://host/ops/b.git"},
	{parent: "https://host:8443/ops/a.git", raw: "../../lib//b.git/", want: "https://host:8443/lib/b.git"},
	{parent: "https://host/a%20b/a.git", raw: "./b", want: "https://host/a%20b/a.git/b"},
	{parent: "git@host:ops/a.git", raw: "../../lib/b.git", want: "git@host:lib/b.git"},
	{parent: "git@[::1]:/srv/a.git", raw: "../b.git", want: "git@[::1]:/srv/b.git"},
	{parent: "ssh://git@host:2222/~ops/a.git", raw: "../b.git", want: "ssh://git@host:2222/~ops/b.git"},
	{parent: "file:///srv/a%20b/a.git", raw: "../b.git", want: "/srv/a b/b.git"},
	{parent: "https://host/a.git", raw: "git@other:b.git", want: "git@other:b.git"},
	{parent: "https://host/a.git", raw: "https://user:hunter2@other/b.git", want: "https://other/b.git"},

	{parent: "https://host/a.git", raw: "../../other/b.git", problem: "climbs out"},
	{parent: "git@host:a.git", raw: "../../other:b.git", problem: "climbs out"},
	{parent: "https://host/ops/a.git", raw: "../%2e%2e/b.git", problem: `holds ".."`},
	{parent: "https://host/a.git", raw: "https://host/x/../b.git", problem: `holds ".."`},
	{parent: "https://host/a.git", raw: `../..\b.git`, problem: "a backslash"},
	{parent: "https://host/a.git", raw: "https://host/b%0a.git", problem: "control character"},
	{parent: "https://host/a.git", raw: "ext::true", problem: "remote helper"},
	{parent: "git@host:a.git", raw: "../-b.git", problem: "is no http"},
	{parent: "https://host/a.git", raw: "ssh://-v/b.git", problem: "is no http"},
	{parent: "https://host/a.git", raw: "b.git", problem: "is no http"},
	{parent: "https://host/a.git", raw: "ftp://user:hunter2@host/b.git", problem: "is no http"},
}

func TestAURLThatARepositoryGives(t *testing.T) {
	for _, test := range resolutions {
		url, err := giturl.Resolve(test.parent, test.raw)
		assert.Equal(t, test.want, url, test.raw)
		if test.problem != "" {
			require.ErrorContains(t, err, test.problem, test.raw)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}
