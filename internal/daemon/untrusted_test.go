package daemon_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

// partKinds has each way in which a commit can name a server. Its name function makes master get the file from there.
var partKinds = map[string]struct {
	config, path string
	name         func(repo *gittest.Repo, server *gittest.Forge)
}{
	"submodule": {"gitsnap_submodules: true\ngitsnap_unsigned_submodules: true\n", "sub/f", func(repo *gittest.Repo, server *gittest.Forge) {
		sub, url := server.Add("sub.git", files{"f": "part"})
		repo.Link("master", at("sub", url, head(sub)))
	}},
	"lfs":     {"gitsnap_lfs: true\n", "a.bin", nameLFSServer},
	"default": {"", "a.bin", nameLFSServer},
}

func nameLFSServer(repo *gittest.Repo, server *gittest.Forge) {
	repo.Commit("master", files{".gitattributes": tracksBin, ".lfsconfig": "[lfs]\nurl = " + server.URL, "a.bin": server.Upload("part")})
}

func TestNothingThatAnUntrustedCommitNamesIsContacted(t *testing.T) {
	t.Parallel()
	for name, kind := range partKinds {
		t.Run(name, func(t *testing.T) {
			repo, key := signedRepo(t)
			server, allowed, next := gittest.NewForge(t, httptest.NewServer), allow(t, key), gittest.NewSSHKey(t)
			site, config := newSite(t).start(), allowing+kind.config
			// This entry demands no signatures, and serves only a branch of its own.
			repo.Commit("pillar", files{"top.sls": ""})
			m := site.connect(config+"ext_pillar: [['pillar %[1]s': [allowed_signers: false]]]", repo.Path, allowed)
			m.update()
			kind.name(repo, server)
			unsigned := head(repo)

			assert.Contains(t, m.update().Error, "it is not signed")
			assert.Contains(t, m.failure(bridge.OpPin, bridge.Pin{Env: "base", Commits: []string{unsigned}}), "it is not signed")
			assert.Contains(t, site.connect(config+"gitfs_base: %[3]q", repo.Path, allowed, unsigned).update().Error, "it is not signed")
			repo.Sign(next, "master")
			assert.Contains(t, m.update().Error, "does not allow")
			assert.Equal(t, "signed", m.read("base", "f"))
			assert.Empty(t, server.Requests(""))

			overwrite(t, "ops@example.com "+next.Public()+"old@example.com "+key.Public(), allowed)
			m.update()
			assert.Equal(t, "part", m.read("base", kind.path), "once its key is trusted")
		})
	}
}

func TestASignedTagOrALaxEntryGetsACommitItsParts(t *testing.T) {
	t.Parallel()
	for name, kind := range partKinds {
		t.Run(name, func(t *testing.T) {
			repo, key := signedRepo(t)
			kind.name(repo, gittest.NewForge(t, httptest.NewServer))
			config := allowing + kind.config

			shared := serve(t, config+"ext_pillar: [[%[1]q: [allowed_signers: false]]]", repo.Path, allow(t, key))
			assert.Equal(t, "part", content(t, shared.pillarDir(), kind.path))
			assert.Contains(t, shared.refusal("base"), "it is not signed")

			repo.SignTag(key, "v1", "master")
			assert.Equal(t, "part", serve(t, config, repo.Path, allow(t, key)).read("v1", kind.path))
		})
	}
}

func TestNothingThatAnUnsignedSubmoduleNamesIsContacted(t *testing.T) {
	t.Parallel()
	for name, kind := range partKinds {
		t.Run(name, func(t *testing.T) {
			repo, key := signedRepo(t)
			server := gittest.NewForge(t, httptest.NewServer)
			middle, url := gittest.NewForge(t, httptest.NewServer).Add("middle.git", files{"f": "1"})
			kind.name(middle, server)
			repo.Link("master", at("middle", url, head(middle)))
			repo.Sign(key, "master")
			config := allowing + "gitsnap_submodules: true\n"
			if name == "lfs" {
				config += kind.config
			}

			m := serve(t, config, repo.Path, allow(t, key))

			require.Contains(t, m.update().Error, "in its submodule commit "+head(middle)[:7]+", it is not signed")
			assert.Empty(t, server.Requests(""))
		})
	}
}
