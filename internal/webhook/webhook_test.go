package webhook_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
	"gitsnap/internal/webhook"
)

// site has the remotes "states" and "other".
type site struct {
	*webhook.Handler
	mu                sync.Mutex
	fetched, warnings []string
	last              webhook.Result
}

func newSite(t testing.TB, url, options string) *site {
	file := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(file, []byte(secret+"\r\n\n"+signingToken+"\n"), 0o600))
	parsed := config.Parse(gittest.Options(t, `
gitfs_remotes: [{"%s": [name: states]}, {"git@forge.example.com:ops/other.git": [name: other]}]
gitsnap_webhook_listen: 127.0.0.1:9420
gitsnap_webhook_secret_file: %s
%s`, cmp.Or(url, usualURLs[0]), file, options))
	require.NoError(t, cmp.Or(parsed.FileserverErr, parsed.Webhook.Err))
	s := &site{}
	s.Handler = webhook.New(webhook.Options{
		Webhook: parsed.Webhook, Remotes: parsed.Remotes(),
		Fetch: func(remote *config.Remote) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.fetched = append(s.fetched, remote.Label)
		},
		Warn:  func(message string) { s.warnings = append(s.warnings, message) },
		Count: func(result webhook.Result) { s.last = result },
	})
	require.NoError(t, s.LoadSecrets())
	return s
}

func (s *site) sendBody(target string, h hook, body io.Reader) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(http.MethodPost, target, body), httptest.NewRecorder()
	for name, value := range h.headers {
		request.Header.Set(name, value)
	}
	s.ServeHTTP(answer, request)
	return answer
}

func (s *site) send(h hook) *httptest.ResponseRecorder {
	return s.sendBody("/any/path", h, strings.NewReader(h.body))
}

func (s *site) takeFetched() (labels []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	labels, s.fetched = s.fetched, nil
	return labels
}

func TestEachForgesPushFetchesItsRemoteAndNeedsTheSecret(t *testing.T) {
	for name, forge := range forges {
		for _, url := range forge.urls {
			t.Run(name+" "+url, func(t *testing.T) {
				s := newSite(t, url, "")

				assert.Equal(t, http.StatusUnauthorized, s.send(forge.push("wrong")).Code)
				assert.Equal(t, http.StatusUnauthorized, s.send(forge.push("")).Code)
				assert.Empty(t, s.takeFetched())
				assert.Contains(t, s.warnings[0], "does not match")

				assert.Equal(t, http.StatusAccepted, s.send(forge.push(secret)).Code)
				assert.Equal(t, []string{"states"}, s.takeFetched())
			})
		}
	}
}

func TestWhatIsNotAPushForARemote(t *testing.T) {
	const signatureInGitHubsDocs = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	for name, c := range map[string]struct {
		hook   hook
		status int
		result webhook.Result
	}{
		"GitHub's ping":          {gitHub(secret, "ping", gitHubPush), 200, webhook.Ping},
		"an organization's ping": {gitHub(secret, "ping", `{"zen": "", "hook_id": 1}`), 200, webhook.Ping},
		"Bitbucket's test":       {bitbucket(secret, "diagnostics:ping", `{"test": true}`), 200, webhook.Ping},
		"a star":                 {gitHub(secret, "star", gitHubPush), 200, webhook.Ignored},
		"a new user":             {gitLab(secret, "System Hook", `{"event_name": "user_create"}`), 200, webhook.Ignored},
		"a finished build":       {azure(secret, "build.complete"), 200, webhook.Ignored},
		"a fork":                 {gitHub(secret, "push", strings.ReplaceAll(gitHubPush, "Ops/", "someone/")), 200, webhook.Unmatched},
		"a path on the master":   {gitHub(secret, "push", `{"repository": {"clone_url": "file:///srv/private.git"}}`), 200, webhook.Unmatched},
		"signed, and no JSON":    {hook{headers{"X-Hub-Signature-256": signatureInGitHubsDocs}, "Hello, World!"}, 400, webhook.Malformed},
		"a changed body":         {hook{gitHub(secret, "push", gitHubPush).headers, gitHubPush + " "}, 401, webhook.Unauthorized},
		"no signature":           {hook{headers{"X-GitHub-Event": "push"}, gitHubPush}, 401, webhook.Unauthorized},
	} {
		s := newSite(t, "", "")
		assert.Equal(t, c.status, s.send(c.hook).Code, name)
		assert.Equal(t, c.result, s.last, name)
		assert.Empty(t, s.takeFetched(), name)
	}
}

func TestAScriptNamesARemoteOrGetsAll(t *testing.T) {
	s, script := newSite(t, "", ""), hook{headers: headers{"Authorization": "Bearer " + secret}}

	s.send(script)
	assert.Equal(t, []string{"states", "other"}, s.takeFetched())
	s.sendBody("/?remote=other", script, strings.NewReader(gitHubPush))
	assert.Equal(t, []string{"other"}, s.takeFetched())

	answer := s.sendBody("/?remote=https://user:hunter2@example.com/new.git", script, nil)
	assert.Empty(t, s.takeFetched())
	assert.Contains(t, answer.Body.String(), `no remote matches "https://***@example.com/new.git"`)
	assert.Equal(t, []string{"webhook: " + strings.TrimSpace(answer.Body.String())}, s.warnings)
}

func TestLongBodies(t *testing.T) {
	s := newSite(t, "", "gitsnap_webhook_max_body: 1M")
	long, tooLong := gitHubPush+strings.Repeat(" ", 500<<10), gitHubPush+strings.Repeat(" ", 1<<20)

	assert.Equal(t, http.StatusAccepted, s.send(gitHub(secret, "push", long)).Code)
	assert.Equal(t, []string{"states", "other"}, s.takeFetched(), "it is verified whole, and not kept")
	assert.Equal(t, http.StatusUnauthorized, s.send(hook{gitHub(secret, "push", long).headers, long + "x"}).Code)
	assert.Equal(t, http.StatusUnauthorized, s.send(hook{gitHub(secret, "push", "").headers, long}).Code)

	assert.Equal(t, http.StatusRequestEntityTooLarge, s.send(gitHub(secret, "push", tooLong)).Code)
	chunked := strings.NewReader(tooLong + tooLong)
	assert.Equal(t, http.StatusRequestEntityTooLarge, s.sendBody("/", gitHub(secret, "push", ""), io.MultiReader(chunked)).Code)
	assert.Greater(t, chunked.Len(), 1<<20, "the rest is not read")
	assert.Empty(t, s.takeFetched())

	assert.Equal(t, http.StatusAccepted, s.send(gitLab(secret, "Push Hook", tooLong)).Code, "a token needs no body")
	assert.Len(t, s.takeFetched(), 2)
}

func TestALongFormIsVerifiedWhicheverPartIsSigned(t *testing.T) {
	s := newSite(t, "", "")
	long := strings.Replace(gitHubPush, "{", `{"message": "`+strings.Repeat("100% é + ", 30_000)+`",`, 1)
	giteaForm := func(key, payload string) hook {
		return hook{headers{"X-Gitea-Event": "push", "X-Gitea-Signature": inHex(key, long)}, asForm(payload)}
	}

	assert.Equal(t, http.StatusUnauthorized, s.send(giteaForm("wrong", long)).Code)
	assert.Equal(t, http.StatusUnauthorized, s.send(giteaForm(secret, long+" ")).Code)
	assert.Empty(t, s.takeFetched())
	for _, h := range []hook{giteaForm(secret, long), gitHub(secret, "push", asForm(long))} {
		assert.Equal(t, http.StatusAccepted, s.sendBody("/", h, iotest.HalfReader(strings.NewReader(h.body))).Code)
		assert.Equal(t, []string{"states", "other"}, s.takeFetched())
	}
}

func TestBitbucketsUnsignedTestIsToldWhatItDoesNotShow(t *testing.T) {
	s := newSite(t, "", "")

	answer := s.send(hook{headers{"X-Event-Key": "diagnostics:ping"}, `{"test": true}`})

	assert.Equal(t, http.StatusOK, answer.Code)
	assert.Contains(t, answer.Body.String(), "the secret was not checked")
	assert.Empty(t, append(s.warnings, s.takeFetched()...))
	assert.Equal(t, http.StatusUnauthorized, s.send(bitbucket("wrong", "diagnostics:ping", "{}")).Code)
	assert.Equal(t, http.StatusUnauthorized, s.send(hook{headers{"X-Event-Key": "repo:refs_changed"}, "{}"}).Code)
}

func TestAProofThatCannotBeCheckedIsNotCalledMissingOrWrong(t *testing.T) {
	s := newSite(t, "", "")
	assert.Contains(t, s.send(hook{headers{"X-Hub-Signature": "sha1=" + strings.Repeat("0", 40)}, "{}"}).Body.String(), "is not HMAC-SHA256")

	require.NoError(t, os.Remove(s.SecretFile))
	require.Error(t, s.LoadSecrets())
	assert.Contains(t, s.send(gitHub(secret, "push", gitHubPush)).Body.String(), "the master has no secret")
}

func FuzzAFormIsDecodedAsItArrives(f *testing.F) {
	for _, seed := range []string{"", "a+b", "%7B%22a%22%7D", "100%25&other=1", "%", "%4", "%zz", "%%41"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, encoded string) {
		value, _, _ := strings.Cut(encoded, "&")
		payload, err := url.QueryUnescape(value)
		h := hook{headers{"X-Gitea-Event": "issues", "X-Gitea-Signature": inHex(secret, payload)}, "payload=" + encoded}
		answer := newSite(t, "", "").sendBody("/", h, iotest.OneByteReader(strings.NewReader(h.body)))
		assert.Equal(t, err != nil, answer.Code == http.StatusUnauthorized)
	})
}

func TestHooksOverTheRateBecomeOneLaterFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "", "gitsnap_webhook_rate: 3")
		for range 100 {
			require.Equal(t, http.StatusAccepted, s.send(gitHub(secret, "push", gitHubPush)).Code)
		}
		assert.Len(t, s.takeFetched(), 3)
		assert.Equal(t, webhook.Deferred, s.last)
		s.send(gitHub(secret, "push", `{"repository": {"full_name": "ops/other"}}`))
		assert.Equal(t, []string{"other"}, s.takeFetched(), "each remote has a rate of its own")

		time.Sleep(21 * time.Second)
		assert.Equal(t, []string{"states"}, s.takeFetched())
		time.Sleep(time.Hour)
		assert.Empty(t, s.takeFetched())
	})
}

func TestStrangersUseUpNothingOfARealHooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "", "gitsnap_webhook_rate: 1")
		statuses := map[int]int{}
		for range 40 {
			statuses[s.send(gitHub("wrong", "push", gitHubPush)).Code]++
		}
		assert.Positive(t, statuses[http.StatusTooManyRequests])
		assert.Len(t, s.warnings, 5)

		s.send(gitHub(secret, "push", gitHubPush))
		assert.Equal(t, []string{"states"}, s.takeFetched())
	})
}

func TestAnEmptySecretFileAcceptsNothing(t *testing.T) {
	s := newSite(t, "", "")
	require.NoError(t, os.WriteFile(s.SecretFile, []byte(" \n"), 0o600))

	require.ErrorContains(t, s.LoadSecrets(), "is empty")
	for _, key := range []string{secret, ""} {
		assert.Equal(t, http.StatusUnauthorized, s.send(gitHub(key, "push", gitHubPush)).Code)
	}
}

func FuzzHook(f *testing.F) {
	for _, forge := range forges {
		f.Add("push", forge.push(secret).body)
	}
	f.Add("", `{"repository": {"clone_url": 1, "project": []}, "project": {"git_ssh_url": "@:%"}}`)
	f.Fuzz(func(t *testing.T, event, body string) {
		s := newSite(t, "", "")
		s.send(gitHub("wrong", event, body))
		s.send(hook{headers{"Webhook-Signature": event, "X-Hub-Signature": event}, body})
		require.Empty(t, s.takeFetched())
		require.Contains(t, []int{200, 202, 400}, s.send(gitHub(secret, event, body)).Code)
	})
}
