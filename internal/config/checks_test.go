package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/config"
)

func TestAnEntrysKeysReplaceTheGlobalOnes(t *testing.T) {
	for own, want := range map[string]config.Signers{
		"root: x":                {Keyring: "/k", Allowed: "/a", Revoked: "/r"},
		"keyring: /own":          {Keyring: "/own"},
		"allowed_signers: /own":  {Allowed: "/own", Revoked: "/r"},
		"allowed_signers: false": {},
	} {
		remote := firstRemote(t, "{gitsnap_keyring: /k, gitsnap_allowed_signers: /a, gitsnap_revoked_signers: /r, gitfs_remotes: [/a: [%s]]}", own)
		assert.Equal(t, want, remote.Checks.Signers, own)
	}
}

func TestValidateIsAShellLineOrAListOfWords(t *testing.T) {
	for written, want := range map[string]string{
		"'lint . && test -e top.sls'": "lint . && test -e top.sls",
		`[lint, "it's $HOME", 2]`:     `'lint' 'it'\''s $HOME' '2'`,
		"false":                       "",
	} {
		assert.Equal(t, want, firstRemote(t, "{gitsnap_validate: other, gitfs_remotes: [/a: [validate: %s]]}", written).Checks.Validate)
	}
}
