package daemon_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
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

const tracksBin = "*.bin filter=lfs diff=lfs merge=lfs -text\n"

func TestLFSFilesAreServedAndDownloadedOnce(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	// It starts as the listing of a dumb git server does.
	checksums := strings.Repeat("a", 64) + "\tfile\n"
	example := gittest.Pointer("an example")
	content := files{
		".gitattributes": tracksBin, "sums.bin": forge.Upload(checksums), "empty.bin": gittest.Pointer(""), "plain.bin": "never converted",
		"example.txt": example, "docs/.gitattributes": "*.bin -filter", "docs/example.bin": example,
	}
	for i := range 120 {
		content[fmt.Sprintf("many/%d.bin", i)] = forge.Upload(fmt.Sprint(i))
	}
	repo, url := forge.Add("states.git", content)
	site := newSite(t).start()
	m := site.connect(withParts+"ext_pillar: [[%[1]q]]", url)

	for path, want := range (files{
		"sums.bin": checksums, "many/119.bin": "119", "empty.bin": "", "plain.bin": "never converted", "example.txt": example, "docs/example.bin": example,
	}) {
		assert.Equal(t, want, m.read("base", path), path)
	}
	assert.FileExists(t, m.pillarDir()+"/many/7.bin")
	assert.Len(t, forge.Requests("/storage/"), 121)

	site.restart()
	m = site.connect(withParts, url)
	site.compact(m, repo)
	forge.Forget()
	repo.Commit("master", files{"copy.bin": content["sums.bin"]})
	require.Equal(t, bridge.Changed, m.update().Result)
	assert.Equal(t, checksums, m.read("base", "copy.bin"))
	assert.Empty(t, append(forge.Requests("/lfs/"), forge.Requests("/storage/")...))

	rot(t, site.glob("parts.json")...)
	site.restart()
	m = site.connect(withParts, url)
	repo.Commit("master", files{"new.bin": forge.Upload("new")})
	require.Empty(t, m.update().Error)
	assert.Equal(t, "60", m.read("base", "many/60.bin"))
	assert.Len(t, forge.Requests("/storage/"), 122, "a damaged record is not believed")
}

func TestAChangeOfAttributesAloneIsSeenInALargeDirectory(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	content := files{"dir/a.bin": forge.Upload("large")}
	for i := range 100 {
		content[fmt.Sprint("dir/", i)] = ""
	}
	repo, url := forge.Add("states.git", content)
	m := serve(t, withParts, url)
	for _, attributes := range []string{"*.iso filter=lfs", tracksBin} {
		assert.Equal(t, gittest.Pointer("large"), m.read("base", "dir/a.bin"))
		repo.Commit("master", files{".gitattributes": attributes})
		m.update()
	}
	assert.Equal(t, "large", m.read("base", "dir/a.bin"))
}

func TestACommitWaitsForItsLFSFiles(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("old")})
	site := newSite(t).start()
	m := site.connect(withParts, url)
	m.update()
	repo.Commit("master", files{"a.bin": gittest.Pointer("new"), "b.bin": forge.Upload("early")})

	assert.Contains(t, m.update().Error, `its LFS file "a.bin" (from `+url+`) cannot be had: the server does not have it. Upload it with git lfs push`)
	site.compact(m, repo)
	forge.Upload("new")

	quota := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/vnd.git-lfs+json; charset=utf-8")
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, `{"message": "over quota for s3cret"}`)
	}
	for _, fault := range []struct {
		path       string
		middleware gittest.Middleware
		problem    string
	}{
		{"/storage/", gittest.Answer(200, "NEW"), "does not match its pointer"},
		{"/storage/", gittest.Answer(200, "ne"), "does not match its pointer"},
		{"/storage/", gittest.Answer(200, "newer"), "does not match its pointer"},
		{"/storage/", gittest.Answer(404, ""), "the server does not have it"},
		{"/storage/", gittest.Answer(401, ""), "refused the token that it gave out"},
		{"/batch", gittest.Answer(404, ""), "there is no LFS server for it"},
		{"/batch", gittest.Answer(200, "<html>"), "not that of the LFS batch API"},
		{"/batch", quota, `access denied (HTTP 403), with the words "over quota`},
	} {
		forge.Use(gittest.Under(fault.path, fault.middleware))
		assert.Contains(t, m.update().Error, fault.problem)
		assert.Equal(t, "old", m.read("base", "a.bin"))
	}

	forge.Use(nil)
	forge.Forget()
	require.Empty(t, m.update().Error)
	assert.Equal(t, "new", m.read("base", "a.bin"))
	assert.Equal(t, "early", m.read("base", "b.bin"))
	assert.Len(t, forge.Requests("/storage/"), 1, "what had arrived was kept through the compaction")
}

func TestAnSSHURLInLFSConfigNamesARepository(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	// No config names port 1, so the entry's way in is taken.
	_, url := forge.Add("states.git", files{
		".gitattributes": tracksBin, ".lfsconfig": "[lfs]\nurl = ssh://git@127.0.0.1:1/assets.git", "a.bin": forge.Upload("large"),
	})

	assert.Equal(t, "large", serve(t, withParts, url).read("base", "a.bin"))
	assert.Len(t, forge.Requests("/assets.git/info/lfs/objects/batch"), 1)
}

func TestAMacroCountsWhereItsDirectoryIsTheTop(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	content := files{"dir/.gitattributes": "[attr]big filter=lfs\n*.bin big", "dir/a.bin": forge.Upload("large")}
	for i := range 100 {
		content[fmt.Sprint("dir/", i)] = ""
	}
	repo, url := forge.Add("states.git", content)
	m := serve(t, withParts, url)
	assert.Equal(t, gittest.Pointer("large"), m.read("base", "dir/a.bin"))

	repo.CommitTree("split", "master:dir")
	m.update()

	assert.Equal(t, "large", m.read("split", "a.bin"))
}

func TestAnExpiredOfferIsAskedForAgain(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	_, url := forge.Add("states.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("large")})
	forge.Use(gittest.Under("/batch", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		forge.Use(nil)
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		_, _ = strings.NewReplacer(`"expires_in":3600`, `"expires_in":-1`, gittest.DownloadToken, "expired").WriteString(w, answer.Body.String())
	}))

	assert.Equal(t, "large", serve(t, withParts, url).read("base", "a.bin"))
	assert.Len(t, forge.Requests("/batch"), 2)
}

func TestALocalRepositorysLFSFilesComeFromItsOwnDirectory(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{".gitattributes": tracksBin, "a.bin": gittest.Pointer("large")})
	oid := fmt.Sprintf("%x", sha256.Sum256([]byte("large")))
	path := filepath.Join(repo.Path, "lfs/objects", oid[:2], oid[2:4], oid)
	m := serve(t, withParts, repo.Path)
	assert.Contains(t, m.refusal("base"), "git lfs push")

	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte("LARGE"), 0o600))
	assert.Contains(t, m.update().Error, "does not match its pointer")

	require.NoError(t, os.WriteFile(path, []byte("large"), 0o600))
	require.Empty(t, m.update().Error)
	assert.Equal(t, "large", m.read("base", "a.bin"))
}

func TestABatchRequestFollowsARenamedRepository(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	forge.Add("new.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("large")})
	forge.Use(gittest.Under("/old.git/", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, strings.Replace(r.URL.RequestURI(), "old", "new", 1), http.StatusMovedPermanently)
	}))

	assert.Equal(t, "large", serve(t, withParts, forge.URL+"/old.git").read("base", "a.bin"))
}

func TestTheLimitsHoldForLFSFilesBeforeAnyIsDownloaded(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload(noise(30 << 10))})
	repo.Commit("sum", files{".gitattributes": tracksBin, "a.bin": forge.Upload(noise(19 << 10)), "b.bin": forge.Upload(noise(19 << 10))})
	repo.Commit("extension", files{".gitattributes": tracksBin, "a.bin": strings.Replace(gittest.Pointer("x"), "\n", "\next-0-gzip sha256:00\n", 1)})
	repo.Commit("conflict", files{".gitattributes": tracksBin, "a.bin": strings.Replace(gittest.Pointer("x"), "\n", "\n<<<<<<< HEAD\n", 1)})

	m := serve(t, withParts+"gitsnap_max_file_size: 20K\ngitsnap_max_pack_size: 32K", url)

	assert.Contains(t, m.refusal("base"), `its LFS file "a.bin" has 30 KiB, which is more than 20 KiB`)
	assert.Contains(t, m.refusal("sum"), "raise gitsnap_max_pack_size")
	assert.Contains(t, m.refusal("extension"), "needs an extension")
	assert.Contains(t, m.refusal("conflict"), "pointer is malformed")
	assert.Empty(t, forge.Requests("/lfs/"))
}
