package transport

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// No test may write to the account's home, so those with a real ssh always have another.
func TestTheFileOfHostsWhereHomeIsTheAccounts(t *testing.T) {
	const usual = "/home/salt/.ssh/known_hosts"
	for configured, want := range map[string]struct {
		advised string
		options []string
	}{
		usual + " " + usual + "2": {usual, nil},
		"/etc/salt/hosts":         {"/etc/salt/hosts", nil},
		"/dev/null":               {usual, []string{"UserKnownHostsFile=~/.ssh/known_hosts"}},
		"none":                    {usual, []string{"UserKnownHostsFile=~/.ssh/known_hosts"}},
	} {
		advised, options := knownHostsOptions(map[string]string{"userknownhostsfile": configured}, []string{"/home/salt"})
		assert.Equal(t, want.advised, advised, configured)
		assert.Equal(t, want.options, options, configured)
	}
}
