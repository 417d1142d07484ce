package composer_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

const allowing = "gitsnap_poll: false\ngitsnap_allowed_signers: %[2]q\ngitfs_remotes: [%[1]q]\n"

// refusalOfPin asks for all that a pin of the commit would need.
func refusalOfPin(t *testing.T, m *mirrortest.Remote, commit string) string {
	tip, err := m.Mirror.FindCommit(m.Mirror.Manifest(), commit, true, m.Entry.Source.Limits)
	require.NoError(t, err)
	if tip, err = m.Mirror.Composer.Complete(m.Entry, tip, true); err != nil {
		return err.Error()
	}
	m.Mirror.Composer.FetchLFS(m.Entry, tip.Commit)
	ref, err := m.Verifier.AwaitCheck(tip)
	require.NoError(t, err)
	return ref.Fault
}

// dependencyKinds has each way in which a commit can name a server. Its name function makes master get the file from there.
var dependencyKinds = map[string]struct {
	config, path string
	name         func(repo *gittest.Repo, server *gittest.Forge)
}{
	"submodule": {"gitsnap_submodules: true\ngitsnap_unsigned_submodules: true\n", "sub/f", func(repo *gittest.Repo, server *gittest.Forge) {
		sub, url := server.Add("sub.git", files{"f": "part"})
		repo.Link("master", gittest.At("sub", url, sub.Head()))
	}},
	"lfs":     {"gitsnap_lfs: true\n", "a.bin", nameLFSServer},
	"default": {"", "a.bin", nameLFSServer},
}

func nameLFSServer(repo *gittest.Repo, server *gittest.Forge) {
	repo.Commit("master", files{".gitattributes": gittest.TracksBin, ".lfsconfig": "[lfs]\nurl = " + server.URL, "a.bin": server.Upload("part")})
}

func TestNothingThatAnUntrustedCommitNamesIsContacted(t *testing.T) {
	t.Parallel()
	for name, kind := range dependencyKinds {
		t.Run(name, func(t *testing.T) {
			repo, key := gittest.SignedRepo(t)
			server, allowed, next := gittest.NewForge(t, httptest.NewServer), gittest.Allow(t, key), gittest.NewSSHKey(t)
			cache, config := mirrortest.NewCache(t).Start(), allowing+kind.config
			// This entry demands no signatures, and serves only a branch of its own.
			repo.Commit("pillar", files{"top.sls": ""})
			m := cache.Connect(config+"ext_pillar: [['pillar %[1]s': [allowed_signers: false]]]", repo.Path, allowed)
			m.Update()
			kind.name(repo, server)
			unsigned := repo.Head()

			assert.Contains(t, m.Update().Error, "it is not signed")
			assert.Contains(t, refusalOfPin(t, m, unsigned), "it is not signed")
			assert.Contains(t, cache.Connect(config+"gitfs_base: %[3]q", repo.Path, allowed, unsigned).Update().Error, "it is not signed")
			repo.Sign(next, "master")
			assert.Contains(t, m.Update().Error, "does not allow")
			assert.Equal(t, "signed", m.Read("base", "f"))
			assert.Empty(t, server.Requests(""))

			gittest.Overwrite(t, "ops@example.com "+next.Public()+"old@example.com "+key.Public(), allowed)
			m.Update()
			assert.Equal(t, "part", m.Read("base", kind.path), "once its key is trusted")
		})
	}
}

func TestASignedTagOrALaxEntryGetsACommitItsDependencies(t *testing.T) {
	t.Parallel()
	for name, kind := range dependencyKinds {
		t.Run(name, func(t *testing.T) {
			repo, key := gittest.SignedRepo(t)
			kind.name(repo, gittest.NewForge(t, httptest.NewServer))
			config := allowing + kind.config

			shared := mirrortest.Serve(t, config+"ext_pillar: [[%[1]q: [allowed_signers: false]]]", repo.Path, gittest.Allow(t, key))
			assert.Equal(t, "part", gittest.Content(t, shared.PillarDir(), kind.path))
			assert.Contains(t, shared.Refusal("base"), "it is not signed")

			repo.SignTag(key, "v1", "master")
			assert.Equal(t, "part", mirrortest.Serve(t, config, repo.Path, gittest.Allow(t, key)).Read("v1", kind.path))
		})
	}
}

func TestNothingThatAnUnsignedSubmoduleNamesIsContacted(t *testing.T) {
	t.Parallel()
	for name, kind := range dependencyKinds {
		t.Run(name, func(t *testing.T) {
			repo, key := gittest.SignedRepo(t)
			server := gittest.NewForge(t, httptest.NewServer)
			middle, url := gittest.NewForge(t, httptest.NewServer).Add("middle.git", files{"f": "1"})
			kind.name(middle, server)
			repo.Link("master", gittest.At("middle", url, middle.Head()))
			repo.Sign(key, "master")
			config := allowing + "gitsnap_submodules: true\n"
			if name == "lfs" {
				config += kind.config
			}

			m := mirrortest.Serve(t, config, repo.Path, gittest.Allow(t, key))

			require.Contains(t, m.Update().Error, "in its submodule commit "+middle.Head()[:7]+", it is not signed")
			assert.Empty(t, server.Requests(""))
		})
	}
}
