package transport

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNetrc(t *testing.T) {
	for _, test := range []struct{ netrc, user, want string }{
		{"machine host login a password b", "", "a b"},
		{"machine other login x password y\r\nmachine HOST\r\n\tpassword b\r\n\tlogin a\r\n", "", "a b"},
		{"machine host login a password b machine host login c password d", "c", "c d"},
		{"machine host login a password b", "c", ""},
		{"machine other login x password y default login a password b", "", "a b"},
		{"machine host login a\nmachine other password y", "", ""},
		{`machine host login a password "b \"c\" \\ #d"`, "", `a b "c" \ #d`},
		{"machine host account machine login password password default", "", "password default"},
		{"# machine host login x password y\nmachine host login a password #b", "", "a #b"},
		{"macdef init\nmachine host login x password y\n\nmachine host login a password b", "", "a b"},
		{"machine host login a password", "", ""},
	} {
		found, _ := findInNetrc(test.netrc, "host", test.user)
		assert.Equal(t, test.want, strings.TrimSpace(found.user+" "+found.password), test.netrc)
	}
}

// FuzzNetrc holds that no text after a host's entry gives its password to another host.
func FuzzNetrc(f *testing.F) {
	for _, seed := range []string{"", "default", "machine host", `"`, "macdef x\n", "machine host login a password", "default login"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		found, _ := findInNetrc("machine other login x password hunter2\n"+strings.ReplaceAll(rest, "h", ""), "x", "")
		assert.NotContains(t, found.password, "hunter2")
	})
}
