package composer_test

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

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestLFSFilesAreServedAndFetchedOnce(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	// It starts as the listing of a dumb git server does.
	checksums := strings.Repeat("a", 64) + "\tfile\n"
	example := gittest.Pointer("an example")
	content := files{
		".gitattributes": gittest.TracksBin, "sums.bin": forge.Upload(checksums), "empty.bin": gittest.Pointer(""), "plain.bin": "never converted",
		"example.txt": example, "docs/.gitattributes": "*.bin -filter", "docs/example.bin": example,
	}
	for i := range 120 {
		content[fmt.Sprintf("many/%d.bin", i)] = forge.Upload(fmt.Sprint(i))
	}
	repo, url := forge.Add("states.git", content)
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect(composed+"ext_pillar: [[%[1]q]]", url)

	for path, want := range (files{
		"sums.bin": checksums, "many/119.bin": "119", "empty.bin": "", "plain.bin": "never converted", "example.txt": example, "docs/example.bin": example,
	}) {
		assert.Equal(t, want, m.Read("base", path), path)
	}
	assert.FileExists(t, m.PillarDir()+"/many/7.bin")
	assert.Len(t, forge.Requests("/storage/"), 121)

	cache.Restart()
	m = cache.Connect(composed, url)
	cache.Compact(m, repo)
	forge.Forget()
	repo.Commit("master", files{"copy.bin": content["sums.bin"]})
	require.Equal(t, mirrortest.Changed, m.Update().Result)
	assert.Equal(t, checksums, m.Read("base", "copy.bin"))
	assert.Empty(t, append(forge.Requests("/lfs/"), forge.Requests("/storage/")...))

	gittest.Rot(t, cache.Glob("parts.json")...)
	cache.Restart()
	m = cache.Connect(composed, url)
	repo.Commit("master", files{"new.bin": forge.Upload("new")})
	require.Empty(t, m.Update().Error)
	assert.Equal(t, "60", m.Read("base", "many/60.bin"))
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
	m := mirrortest.Serve(t, composed, url)
	for _, attributes := range []string{"*.iso filter=lfs", gittest.TracksBin} {
		assert.Equal(t, gittest.Pointer("large"), m.Read("base", "dir/a.bin"))
		repo.Commit("master", files{".gitattributes": attributes})
		m.Update()
	}
	assert.Equal(t, "large", m.Read("base", "dir/a.bin"))
}

func TestACommitWaitsForItsLFSFiles(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("old")})
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect(composed, url)
	m.Update()
	repo.Commit("master", files{"a.bin": gittest.Pointer("new"), "b.bin": forge.Upload("early")})

	assert.Contains(t, m.Update().Error, `its LFS file "a.bin" (from `+url+`) cannot be had: the server does not have it. Upload it with git lfs push --all origin`)
	cache.Compact(m, repo)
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
		assert.Contains(t, m.Update().Error, fault.problem)
		assert.Equal(t, "old", m.Read("base", "a.bin"))
	}

	forge.Use(nil)
	forge.Forget()
	require.Empty(t, m.Update().Error)
	assert.Equal(t, "new", m.Read("base", "a.bin"))
	assert.Equal(t, "early", m.Read("base", "b.bin"))
	assert.Len(t, forge.Requests("/storage/"), 1, "what had arrived was kept through the compaction")
}

func TestAnSSHURLInLFSConfigNamesARepository(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	// No config names port 1, so the entry's way in is taken.
	_, url := forge.Add("states.git", files{
		".gitattributes": gittest.TracksBin, ".lfsconfig": "[lfs]\nurl = ssh://git@127.0.0.1:1/assets.git", "a.bin": forge.Upload("large"),
	})

	assert.Equal(t, "large", mirrortest.Serve(t, composed, url).Read("base", "a.bin"))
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
	m := mirrortest.Serve(t, composed, url)
	assert.Equal(t, gittest.Pointer("large"), m.Read("base", "dir/a.bin"))

	repo.CommitTree("split", "master:dir")
	m.Update()

	assert.Equal(t, "large", m.Read("split", "a.bin"))
}

func TestAnExpiredOfferIsAskedForAgain(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	_, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("large")})
	forge.Use(gittest.Under("/batch", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		forge.Use(nil)
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		_, _ = strings.NewReplacer(`"expires_in":3600`, `"expires_in":-1`, gittest.DownloadToken, "expired").WriteString(w, answer.Body.String())
	}))

	assert.Equal(t, "large", mirrortest.Serve(t, composed, url).Read("base", "a.bin"))
	assert.Len(t, forge.Requests("/batch"), 2)
}

func TestALocalRepositorysLFSFilesComeFromItsOwnDirectory(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{".gitattributes": gittest.TracksBin, "a.bin": gittest.Pointer("large")})
	oid := fmt.Sprintf("%x", sha256.Sum256([]byte("large")))
	path := filepath.Join(repo.Path, "lfs/objects", oid[:2], oid[2:4], oid)
	m := mirrortest.Serve(t, composed, repo.Path)
	assert.Contains(t, m.Refusal("base"), "git lfs push")

	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte("LARGE"), 0o600))
	assert.Contains(t, m.Update().Error, "does not match its pointer")

	require.NoError(t, os.WriteFile(path, []byte("large"), 0o600))
	require.Empty(t, m.Update().Error)
	assert.Equal(t, "large", m.Read("base", "a.bin"))
}

func TestABatchRequestFollowsARenamedRepository(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	forge.Add("new.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("large")})
	forge.Use(gittest.Under("/old.git/", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, strings.Replace(r.URL.RequestURI(), "old", "new", 1), http.StatusMovedPermanently)
	}))

	assert.Equal(t, "large", mirrortest.Serve(t, composed, forge.URL+"/old.git").Read("base", "a.bin"))
}

func TestTheLimitsHoldForLFSFilesBeforeAnyIsFetched(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload(gittest.Noise(30 << 10))})
	repo.Commit("sum", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload(gittest.Noise(19 << 10)), "b.bin": forge.Upload(gittest.Noise(19 << 10))})
	repo.Commit("extension", files{".gitattributes": gittest.TracksBin, "a.bin": strings.Replace(gittest.Pointer("x"), "\n", "\next-0-gzip sha256:00\n", 1)})
	repo.Commit("conflict", files{".gitattributes": gittest.TracksBin, "a.bin": strings.Replace(gittest.Pointer("x"), "\n", "\n<<<<<<< HEAD\n", 1)})

	m := mirrortest.Serve(t, composed+"gitsnap_max_file_size: 20K\ngitsnap_max_pack_size: 32K", url)

	assert.Contains(t, m.Refusal("base"), `its LFS file "a.bin" has 30 KiB, which is more than 20 KiB`)
	assert.Contains(t, m.Refusal("sum"), "raise gitsnap_max_pack_size")
	assert.Contains(t, m.Refusal("extension"), "needs an extension")
	assert.Contains(t, m.Refusal("conflict"), "pointer is malformed")
	assert.Empty(t, forge.Requests("/lfs/"))
}
