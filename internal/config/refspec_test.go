package config_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A store's key is made of this form.
func TestARefspecsStoredFormStays(t *testing.T) {
	for written, want := range map[string]string{
		"+refs/heads/*:refs/remotes/origin/*": `[{"from":"refs/heads/*","to":"refs/heads/*"}]`,
		"main:refs/remotes/origin/master":     `[{"from":"refs/heads/main","to":"refs/heads/master"}]`,
		"team/*:refs/tags/*":                  `[{"from":"refs/heads/team/*","to":"refs/tags/*"}]`,
	} {
		stored, err := json.Marshal(firstRemote(t, "gitfs_remotes: [/a: [refspecs: [%q, 'refs/pull/*:refs/pull/*']]]", written).Source.Refspecs)
		require.NoError(t, err)
		assert.Equal(t, want, string(stored))
	}
}
