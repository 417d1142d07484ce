package mirror_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func answerWith(status int, headers ...string) gittest.Middleware {
	answer := gittest.Answer(status, "")
	for ; len(headers) > 0; headers = headers[2:] {
		answer = gittest.WithHeader(headers[0], headers[1], answer)
	}
	return answer
}

func TestPollsAndHooksKeepThePauseThatAServerAsksFor(t *testing.T) {
	t.Parallel()
	const config, wrongClock = "gitfs_remotes: [%q: [update_interval: 0.1]]", "Thu, 01 Jan 1970 00:00:00 GMT"
	repo, cache := gittest.NewRepo(t, files{"f": "1"}), mirrortest.NewCache(t).Start()
	paused := map[*gittest.Server]*mirrortest.Remote{}
	for want, answer := range map[string]gittest.Middleware{
		"2m0s (HTTP 429)":   answerWith(429, "Retry-After", "120"),
		"1m0s (HTTP 429)":   answerWith(429, "Retry-After", "soon"),
		"1h0m0s (HTTP 429)": answerWith(429, "Retry-After", "99999999999"),
		"5m0s (HTTP 503)":   answerWith(503, "Retry-After", "Thu, 01 Jan 1970 00:05:00 GMT", "Date", wrongClock),
		"10m0s (HTTP 403)":  answerWith(403, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "600", "Date", wrongClock),
	} {
		server := repo.Serve(httptest.NewServer)
		server.Use(answer)
		paused[server] = cache.Connect(config, server.URL)
		assert.Contains(t, paused[server].Refusal("base"), "the server asks for a pause of "+want)
		paused[server].Mirror.Notify()
	}

	broken := repo.Serve(httptest.NewServer)
	broken.Use(answerWith(http.StatusBadGateway))
	cache.Connect(config, broken.URL).Refusal("base")
	gittest.Eventually(t, "the retries of a server that asks for no pause", func() bool { return broken.Listings.Load() >= 4 })

	for server, m := range paused {
		assert.EqualValues(t, 1, server.Listings.Load())
		server.Use(nil)
		require.Empty(t, m.Update().Error, "an update does not wait")
	}
}

func TestAHookThatComesInAPauseIsFetchedAfterIt(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	m := mirrortest.Serve(t, "gitfs_remotes: [%q: [poll: false]]", server.URL)
	require.Equal(t, "1", m.Read("base", "f"))
	server.Use(answerWith(429, "Retry-After", "1"))
	require.Contains(t, m.Update().Error, "a pause of 1s")

	server.Use(nil)
	repo.Commit("master", files{"f": "2"})
	m.Mirror.Notify()

	gittest.Eventually(t, "the push", func() bool { return m.Read("base", "f") == "2" })
}

func TestWordsThatChangeWithEachRequestAreLoggedOnce(t *testing.T) {
	t.Parallel()
	server := gittest.NewRepo(t, nil).Serve(httptest.NewServer)
	m := mirrortest.Serve(t, "gitfs_remotes: [%q]", server.URL)
	for _, words := range []string{"request 1 failed", "request 2 failed"} {
		server.Use(gittest.Answer(http.StatusForbidden, words))
		assert.Contains(t, m.Update().Error, words)
	}
	assert.Len(t, m.Logged("access denied"), 1)
}
