package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// What is on users' disks is filed under these, so a change loses their stores, pins and history.
func TestKeysNeverChange(t *testing.T) {
	parsed := parse(t, `
gitfs_remotes: ['https://host/a.git': [user: u, password: p, root: salt], 'git@host:a.git': [privkey: /key]]
ext_pillar: [['__env__ /srv/pillar']]`)
	var keys []string
	for _, remote := range parsed.Remotes() {
		keys = append(keys, remote.Source.StoreKey(), remote.ID)
	}

	assert.Equal(t, []string{
		"8de6302568975cd0a3463013", `fileserver "https://host/a.git" "salt" ""`,
		"84ed05a54277d5fab2192a53", `fileserver "git@host:a.git" "" ""`,
		"b5c6490197ed9013ba85d961", `pillar "/srv/pillar" "" "" "__env__" ""`,
	}, keys)
}
