package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
)

func TestRelativePathsAreReadFromTheWorkingDirectory(t *testing.T) {
	parsed := config.Parse(gittest.Options(t, `
cwd: /project
gitfs_privkey: ./id
gitfs_remotes: ['git@host:a', 'git@host:b': [privkey: keys/b], ../states]
ext_pillar: [[master ./pillar]]`))

	require.NoError(t, parsed.FileserverErr)
	remotes := parsed.Remotes()
	assert.Equal(t, []string{"/project/id", "/project/keys/b", "/states", "/project/pillar"},
		[]string{remotes[0].Source.PrivateKey, remotes[1].Source.PrivateKey, remotes[2].Source.URL, remotes[3].Source.URL})
}

func TestASecretInThePlaceOfAPathIsNoRelativePath(t *testing.T) {
	for _, entry := range []string{"'https://host/a': [user: u, password_file: hunter2]", "'git@host:a': [privkey: '-----BEGIN hunter2']"} {
		err := config.Parse(gittest.Options(t, "cwd: /project\ngitfs_remotes: [%s]", entry)).FileserverErr

		require.ErrorContains(t, err, "must be the absolute path of a file")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestALoginAndANameMayReadAsNumbers(t *testing.T) {
	parsed := config.Parse(gittest.Options(t, "gitfs_remotes: ['https://host/a': [name: 2.0, user: 1.5, password: 3.25]]"))

	require.NoError(t, parsed.FileserverErr)
	remote := parsed.Remotes()[0]
	assert.Equal(t, []string{"2.0", "1.5", "3.25"}, []string{remote.Name, remote.Source.User, remote.Source.Secrets.Password})
}
