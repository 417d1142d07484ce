package daemon_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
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

func TestAnLFSServerCannotSendCredentialsElsewhere(t *testing.T) {
	t.Parallel()
	forge, cdn, plain := gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("own")})
	onStorage := func(middleware gittest.Middleware) {
		forge.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasPrefix(r.URL.Path, "/storage/") {
				middleware(w, r, next)
			} else {
				gittest.RequireLogin("deploy", "s3cret")(w, r, next)
			}
		})
	}
	onStorage(gittest.Under("nothing", nil))
	m := serve(t, withParts+trusting(t, forge)+"gitfs_user: deploy\ngitfs_password: s3cret\n", strings.TrimSuffix(url, ".git"))
	assert.Equal(t, "own", m.read("base", "a.bin"), "the server's token outranks the login")
	push := func(content string) string {
		cdn.Upload(content)
		repo.Commit("master", files{"a.bin": forge.Upload(content)})
		return m.update().Error
	}

	forge.StoreOn(cdn)
	require.Empty(t, push("on the CDN"))
	assert.Equal(t, "on the CDN", m.read("base", "a.bin"))

	forge.StoreOn(plain)
	assert.Contains(t, push("in the clear"), "at a URL that is not https")

	forge.StoreOn(forge)
	for target, problem := range map[*gittest.Forge]string{cdn: "wants a login", plain: "redirects from https to http"} {
		onStorage(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, target.URL+r.URL.Path+"?signature=hunter2hunter2", http.StatusFound)
		})
		failure := push("redirected")
		assert.Contains(t, failure, problem)
		assert.NotContains(t, failure, "hunter2")
	}

	cdn.Use(gittest.RequireLogin("deploy", "s3cret"))
	repo.Commit("master", files{".lfsconfig": "[lfs]\nurl = " + cdn.URL + "/lfs\n"})
	assert.Contains(t, m.update().Error, "to credential_hosts")
	assert.NotEmpty(t, cdn.Requests("/lfs/objects/batch"))
	assert.Empty(t, logins(cdn.Requests("")))
	assert.Empty(t, plain.Requests(""))

	repo.Commit("master", files{".lfsconfig": "[lfs]\nurl = file://" + repo.Path + "\n"})
	assert.Contains(t, m.update().Error, "it is a path on the master")
}

func TestAStrangersServerCannotHaveTheMasterLogInOnItsBehalf(t *testing.T) {
	t.Parallel()
	own, stranger := gittest.NewForge(t, httptest.NewTLSServer), gittest.NewForge(t, httptest.NewTLSServer)
	_, url := own.Add("states.git", files{".gitattributes": tracksBin, ".lfsconfig": "[lfs]\nurl = " + stranger.URL, "a.bin": own.Upload("large")})
	own.Use(gittest.RequireLogin("deploy", "s3cret"))
	stranger.Use(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, own.URL+"/any/path", http.StatusTemporaryRedirect)
	})

	m := serve(t, withParts+trusting(t, own)+"gitfs_user: deploy\ngitfs_password: s3cret\n", url)

	assert.Contains(t, m.refusal("base"), fmt.Sprintf("add %s to credential_hosts", stranger.Listener.Addr()))
	require.NotEmpty(t, own.Requests("/any/path"))
	assert.Empty(t, logins(own.Requests("/any/path")))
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

func TestLFSFilesOutliveTheirServerAndComeBackAfterALoss(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{".gitattributes": tracksBin, "a.bin": forge.Upload("old")})
	site := collectingSite(t).start()
	require.Empty(t, site.connect(withParts, url).update().Error)

	forge.Use(gittest.Answer(500, ""))
	site.stop()
	remove(t, append(site.glob("objects"), site.glob("parts.json")...)...)
	m := site.start().connect(withParts+"ext_pillar: [[%[1]q]]", url)
	assert.Equal(t, "old", content(t, m.pillarDir(), "a.bin"))

	forge.Use(nil)
	repo.Commit("master", files{"a.bin": forge.Upload("new")})
	require.Empty(t, m.update().Error)
	remove(t, append(site.glob("packs/*.pack"), site.glob("objects")...)...)
	assert.Equal(t, "new", m.read("base", "a.bin"), "a reader has it repaired")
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
