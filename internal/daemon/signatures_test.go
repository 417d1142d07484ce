package daemon_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const allowing = "gitsnap_poll: false\ngitsnap_allowed_signers: %[2]q\ngitfs_remotes: [%[1]q]\n"

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func allow(t *testing.T, key *gittest.Key) string {
	return fileWith(t, "ops@example.com "+key.Public())
}

// signedRepo has the file f on a signed master.
func signedRepo(t *testing.T) (repo *gittest.Repo, key *gittest.Key) {
	repo, key = gittest.NewRepo(t, files{"f": "signed"}), gittest.NewSSHKey(t)
	repo.Sign(key, "master")
	return repo, key
}

// tamper gives the signed tip of a branch another message.
func tamper(repo *gittest.Repo, branch string) {
	forged := strings.Replace(repo.Git("cat-file", "commit", branch), "\nsigned", "\nforged\n", 1)
	repo.Git("update-ref", "refs/heads/"+branch, repo.Pipe(forged, "hash-object", "-w", "-t", "commit", "--stdin"))
}

func TestOnlyAGoodSignatureByAValidTrustedKeyIsServed(t *testing.T) {
	t.Parallel()
	pgp, pgpRevoked := gittest.NewPGPKey(t, "never"), gittest.NewPGPKey(t, "never")
	pgpExpired := gittest.NewPGPKey(t, "1d", "--faked-system-time", "20200101T000000!")
	ssh, sshRevoked, sshExpired := gittest.NewSSHKey(t), gittest.NewSSHKey(t), gittest.NewSSHKey(t)
	cases := map[string]struct {
		key     *gittest.Key
		refusal string
	}{
		"unsigned":     {nil, "it is not signed"},
		"pgp":          {pgp, ""},
		"pgp-tampered": {pgp, "does not match its content"},
		"pgp-unknown":  {gittest.NewPGPKey(t, "never"), "which is not in"},
		"pgp-expired":  {pgpExpired, "which has expired"},
		"pgp-revoked":  {pgpRevoked, "which is revoked"},
		"ssh":          {ssh, ""},
		"ssh-tampered": {ssh, "does not match its content"},
		"ssh-unknown":  {gittest.NewSSHKey(t), "does not allow"},
		"ssh-expired":  {sshExpired, "which has expired"},
		"ssh-revoked":  {sshRevoked, "which is revoked"},
	}
	repo := gittest.NewRepo(t, nil)
	for name, test := range cases {
		repo.Commit(name, files{"f": name})
		if strings.HasSuffix(name, "tampered") {
			repo.Sign(test.key, name)
			tamper(repo, name)
		} else if test.key != nil {
			repo.SignTag(test.key, name+"-tag", name) // while its commit is unsigned
			repo.Sign(test.key, name)
		}
	}
	beforeRevocation := pgpRevoked.Public()
	pgpRevoked.Revoke()

	m := serve(t, "gitfs_remotes: [%q: [keyring: %q, allowed_signers: %q, revoked_signers: %q]]", repo.Path,
		fileWith(t, beforeRevocation+pgp.Public()+pgpExpired.Public()+pgpRevoked.Public()),
		fileWith(t, "a@x "+ssh.Public()+"b@x "+sshRevoked.Public()+`c@x valid-before="20200101" `+sshExpired.Public()),
		fileWith(t, sshRevoked.Public()))

	for name, test := range cases {
		for env := range strings.Lines(repo.Git("for-each-ref", "--format=%(refname:short)", "refs/heads/"+name, "refs/tags/"+name+"-tag")) {
			if env = strings.TrimSpace(env); test.refusal == "" {
				assert.Equal(t, name, m.read(env, "f"))
			} else {
				assert.Contains(t, m.refusal(env), test.refusal, env)
			}
		}
	}
}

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
	assert.Contains(t, m.failure(bridge.OpPin, bridge.Pin{Env: "base", Commits: []string{unsigned}}), "it is not signed")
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

func TestSubmodulesMustBeSignedToo(t *testing.T) {
	t.Parallel()
	forge, key := gittest.NewForge(t, httptest.NewServer), gittest.NewSSHKey(t)
	inner, _ := forge.Add("inner.git", files{"f": "unsigned"})
	sub, _ := forge.Add("sub.git", files{"f": "sub"})
	repo, url := forge.Add("states.git", files{"f": "top"})
	link := func() {
		sub.Link("master", at("inner", "../inner.git", head(inner)))
		repo.Link("master", at("sub", "../sub.git", sub.Sign(key, "master")))
		repo.Sign(key, "master")
	}
	link()
	site := newSite(t).start()

	m := site.connect(allowing+"gitsnap_submodules: true", url, allow(t, key))

	assert.Contains(t, m.refusal("base"), "in its submodule commit "+head(inner)[:7]+", it is not signed")
	assert.Contains(t, m.refusal(head(repo)), "in its submodule commit")
	lenient := site.connect(allowing+"gitsnap_submodules: true\ngitsnap_unsigned_submodules: true", url, allow(t, key))
	assert.Equal(t, "unsigned", lenient.read("base", "sub/inner/f"))
	inner.Commit("master", files{"f": "signed"})
	inner.Sign(key, "master")
	link()
	m.update()
	assert.Equal(t, "signed", m.read("base", "sub/inner/f"))
}
