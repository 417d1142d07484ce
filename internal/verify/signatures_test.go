package verify_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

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

	m := mirrortest.Serve(t, "gitfs_remotes: [%q: [keyring: %q, allowed_signers: %q, revoked_signers: %q]]", repo.Path,
		gittest.FileWith(t, beforeRevocation+pgp.Public()+pgpExpired.Public()+pgpRevoked.Public()),
		gittest.FileWith(t, "a@x "+ssh.Public()+"b@x "+sshRevoked.Public()+`c@x valid-before="20200101" `+sshExpired.Public()),
		gittest.FileWith(t, sshRevoked.Public()))

	for name, test := range cases {
		for env := range strings.Lines(repo.Git("for-each-ref", "--format=%(refname:short)", "refs/heads/"+name, "refs/tags/"+name+"-tag")) {
			if env = strings.TrimSpace(env); test.refusal == "" {
				assert.Equal(t, name, m.Read(env, "f"))
			} else {
				assert.Contains(t, m.Refusal(env), test.refusal, env)
			}
		}
	}
}

func TestASignatureForSHA256BesideTheCommitsOwn(t *testing.T) {
	t.Parallel()
	repo, key := gittest.SignedRepo(t)
	both := strings.Replace(repo.Git("cat-file", "commit", "master"), "\ngpgsig ", "\ngpgsig-sha256 other\n tree\ngpgsig ", 1) + "\n"
	repo.Git("update-ref", "refs/heads/master", repo.Pipe(both, "hash-object", "-w", "-t", "commit", "--stdin"))

	assert.Equal(t, "signed", mirrortest.Serve(t, allowing, repo.Path, gittest.Allow(t, key)).Read("base", "f"))
}

const allowing = "gitsnap_poll: false\ngitsnap_allowed_signers: %[2]q\ngitfs_remotes: [%[1]q]\n"

func TestSubmodulesMustBeSignedToo(t *testing.T) {
	t.Parallel()
	forge, key := gittest.NewForge(t, httptest.NewServer), gittest.NewSSHKey(t)
	inner, _ := forge.Add("inner.git", files{"f": "unsigned"})
	sub, _ := forge.Add("sub.git", files{"f": "sub"})
	repo, url := forge.Add("states.git", files{"f": "top"})
	link := func() {
		sub.Link("master", gittest.At("inner", "../inner.git", inner.Head()))
		repo.Link("master", gittest.At("sub", "../sub.git", sub.Sign(key, "master")))
		repo.Sign(key, "master")
	}
	link()
	cache := mirrortest.NewCache(t).Start()

	m := cache.Connect(allowing+"gitsnap_submodules: true", url, gittest.Allow(t, key))

	assert.Contains(t, m.Refusal("base"), "in its submodule commit "+inner.Head()[:7]+", it is not signed")
	assert.Contains(t, m.Refusal(repo.Head()), "in its submodule commit")
	lenient := cache.Connect(allowing+"gitsnap_submodules: true\ngitsnap_unsigned_submodules: true", url, gittest.Allow(t, key))
	assert.Equal(t, "unsigned", lenient.Read("base", "sub/inner/f"))
	inner.Commit("master", files{"f": "signed"})
	inner.Sign(key, "master")
	link()
	m.Update()
	assert.Equal(t, "signed", m.Read("base", "sub/inner/f"))
}
