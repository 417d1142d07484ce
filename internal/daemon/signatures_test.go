package daemon_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const allowing = "gitsnap_poll: false\ngitsnap_allowed_signers: %[2]q\ngitfs_remotes: [%[1]q]\n"

func TestThereIsNoWayRoundASignature(t *testing.T) {
	t.Parallel()
	repo, key := signedRepo(t)
	signed, ran := head(repo), filepath.Join(t.TempDir(), "ran")
	config := allowing + "gitfs_fallback: master\next_pillar: [['__env__ %[1]s': [fallback: master]]]\ngitsnap_validate: cat f >> " + ran
	site := newSite(t).start()
	m := site.connect(config, repo.Path, allow(t, key))
	require.Equal(t, "signed", m.read("base", "f"))
	unsigned := repo.Commit("master", files{"f": "unsigned"})
	repo.Git("branch", "dev", "master")
	repo.Git("tag", "-a", "-m", "v1", "v1", "master")

	assert.Contains(t, m.update().Error, "commit "+unsigned[:7]+" is refused: it is not signed")

	assert.NotEmpty(t, m.logged("it is not signed"))
	assert.Equal(t, "signed", m.read("base", "f"))
	assert.Equal(t, "signed", m.read("falls-back", "f"))
	assert.Equal(t, "signed", m.read(signed, "f"))
	assert.Equal(t, "signed", content(t, m.pillarDir(), "f"))
	for _, env := range []string{"dev", "v1", unsigned, unsigned[:8]} {
		assert.Contains(t, m.refusal(env), "it is not signed", env)
	}
	assert.Contains(t, m.failure(bridge.OpPillar, bridge.Pillar{PillarEnv: "dev"}), "it is not signed")
	assert.Contains(t, m.failure(bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{unsigned}}), "it is not signed")
	assert.NotContains(t, content(t, ran), "unsigned", "validate may run what it is given")
	named := site.connect(allowing+"gitfs_base: %[3]q", repo.Path, allow(t, key), unsigned)
	assert.Contains(t, named.refusal("base"), "it is not signed")
}

func TestWhatWasServedBeforeSignaturesWereRequiredDoesNotCount(t *testing.T) {
	t.Parallel()
	repo, key := gittest.NewRepo(t, files{"f": "unsigned"}), gittest.NewSSHKey(t)
	site := newSite(t).start()
	site.connect("gitfs_remotes: [%q]", repo.Path).pin()
	site.restart()

	m := site.connect(allowing, repo.Path, allow(t, key))

	assert.Contains(t, m.refusal("base"), "it is not signed")
	m.unpin()
	assert.Contains(t, m.refusal("base"), "it is not signed")
	repo.Commit("master", files{"f": "signed"})
	repo.Sign(key, "master")
	m.update()
	assert.Contains(t, m.failure(bridge.OpRollback, bridge.Rollback{Env: "base"}), "it is not signed")
	assert.Equal(t, "signed", m.read("base", "f"))
}

func TestAChangedKeyFileTakesEffectWithoutARestart(t *testing.T) {
	t.Parallel()
	repo, old := signedRepo(t)
	first, allowed, next := head(repo), allow(t, old), gittest.NewSSHKey(t)
	m := serve(t, allowing, repo.Path, allowed)
	m.update()
	repo.Commit("master", files{"f": "by the next key"})
	repo.Sign(next, "master")
	require.Contains(t, m.update().Error, "does not allow")

	overwrite(t, "ops@example.com "+next.Public(), allowed)

	assert.Equal(t, bridge.Changed, m.update().Result)
	assert.Contains(t, m.failure(bridge.OpRollback, bridge.Rollback{Env: "base"}), "does not allow")
	assert.Contains(t, m.refusal(first), "does not allow")
	remove(t, allowed)
	assert.Contains(t, m.update().Error, "cannot be read")
	assert.Equal(t, "by the next key", m.read("base", "f"), "it is the last verified commit")
}
