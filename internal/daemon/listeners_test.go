package daemon_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

const hookConfig = "gitfs_remotes: [%s]\ngitfs_update_interval: 3600\ngitsnap_webhook_listen: %s\n"

func sendHook(address, token string) int {
	status, _ := daemontest.AskHTTP(http.MethodPost, "http://"+address, token, nil)
	return status
}

func listenerFindings(m *daemontest.Master) (findings []string) {
	for _, finding := range daemontest.Call[[]bridge.Finding](m, bridge.OpDoctor, bridge.Doctor{StateTop: "top.sls"}) {
		if finding.Check == "listener" {
			findings = append(findings, finding.Level+" "+finding.Problem)
		}
	}
	return findings
}

func TestAHookDeploysAndNoPushIsLostToARestart(t *testing.T) {
	t.Parallel()
	repo, address, site := gittest.NewRepo(t, gittest.Files{"a": "1"}), daemontest.FreeAddress(t), daemontest.ListeningSite(t)
	config := fmt.Sprintf(hookConfig+"gitsnap_webhook_secret: s", repo.Path, address)
	m := site.Connect("%s", config)
	m.AwaitListener("webhook", bridge.StateOK, "")
	m.Update()

	repo.Commit("master", gittest.Files{"a": "2"})
	require.Equal(t, http.StatusAccepted, sendHook(address, "s"))
	m.AwaitContent("a", "2")

	site.Stop()
	repo.Commit("master", gittest.Files{"a": "3"})
	require.Zero(t, sendHook(address, "s"))
	m = site.Start().Connect("%s", config)
	m.AwaitContent("a", "3")
	assert.Equal(t, http.StatusAccepted, sendHook(address, "s"))
}

func TestOnlyTheRunningMastersConfigOpensAPort(t *testing.T) {
	t.Parallel()
	repo, own, edited := gittest.NewRepo(t, gittest.Files{"a": "1"}), daemontest.FreeAddress(t), daemontest.FreeAddress(t)
	const config = hookConfig + "gitsnap_webhook_secret: %s"

	shell := daemontest.Serve(t, config, repo.Path, edited, "new")
	shell.Update()
	shell.AwaitListener("webhook", bridge.StateClosed, "no running master")
	assert.Equal(t, []string{"warning webhook listener: no running master has opened it"}, listenerFindings(shell))

	site := daemontest.ListeningSite(t)
	m := site.Connect(config, repo.Path, own, "old")
	m.AwaitListener("webhook", bridge.StateOK, "")
	site.Connect(config, repo.Path, edited, "new").Update()
	assert.Zero(t, sendHook(edited, "new"))
	assert.Equal(t, http.StatusUnauthorized, sendHook(own, "new"))

	site.Connect(config, repo.Path, edited, "new").Watch()
	gittest.Eventually(t, "the relay's config to take over", func() bool { return sendHook(edited, "new") == http.StatusAccepted })
	assert.Zero(t, sendHook(own, "old"))
}

func TestAFaultyListenerIsLoudAndRetriedWhileServingGoesOn(t *testing.T) {
	t.Parallel()
	repo, rival, file := gittest.NewRepo(t, gittest.Files{"a": "1"}), daemontest.TakePort(t), filepath.Join(t.TempDir(), "secret")
	address := rival.Addr().String()
	m := daemontest.ListeningSite(t).Connect(hookConfig+"gitsnap_webhook_secret_file: %s", repo.Path, address, file)

	m.AwaitListener("webhook", bridge.StateFailing, "cannot read gitsnap_webhook_secret_file")
	require.NoError(t, os.WriteFile(file, []byte("first\n"), 0o600))
	m.AwaitListener("webhook", bridge.StateFailing, "address already in use")
	assert.Equal(t, []string{"fault webhook listener: cannot listen on " + address + ": address already in use"}, listenerFindings(m))
	assert.Equal(t, "1", m.Read("base", "a"))

	repo.Commit("master", gittest.Files{"a": "2"})
	require.NoError(t, rival.Close())
	m.AwaitListener("webhook", bridge.StateOK, "")
	m.AwaitContent("a", "2")
	assert.Len(t, m.Logged("ERROR webhook listener: cannot listen"), 1)
	assert.Len(t, m.Logged("WARN webhook listener: it works again"), 1)

	require.NoError(t, os.WriteFile(file, []byte("second"), 0o600))
	gittest.Eventually(t, "the new secret", func() bool { return sendHook(address, "second") == http.StatusAccepted })
	assert.Contains(t, []int{http.StatusUnauthorized, http.StatusTooManyRequests}, sendHook(address, "first"))
}

// writeCertificate writes a certificate and its key to one file, and returns a pool that trusts it.
func writeCertificate(t *testing.T, path string, life time.Duration) *x509.CertPool {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(life), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	content := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey})...)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(content)
	return pool
}

func TestACertificateIsRenewedWithoutARestart(t *testing.T) {
	t.Parallel()
	repo, address, file := gittest.NewRepo(t, gittest.Files{"a": "1"}), daemontest.FreeAddress(t), filepath.Join(t.TempDir(), "pem")
	writeCertificate(t, file, -time.Hour)
	m := daemontest.ListeningSite(t).Connect(hookConfig+"gitsnap_webhook_secret: s\ngitsnap_webhook_tls_cert: %s", repo.Path, address, file)
	m.AwaitListener("webhook", bridge.StateFailing, "expired on")

	roots := writeCertificate(t, file, time.Hour)
	m.AwaitListener("webhook", bridge.StateOK, "")
	require.NoError(t, os.WriteFile(file, []byte("half a certificate"), 0o600))
	m.AwaitListener("webhook", bridge.StateFailing, "cannot use the certificate")

	status, body := daemontest.AskHTTP(http.MethodPost, "https://"+address, "s", roots)
	assert.Equal(t, http.StatusAccepted, status, "the last good one is still used: %s", body)
	assert.Equal(t, http.StatusBadRequest, sendHook(address, "s"))
}

func TestIdleConnectionsAreBoundedAndLockNoHookOut(t *testing.T) {
	t.Parallel()
	repo, address := gittest.NewRepo(t, gittest.Files{"a": "1"}), daemontest.FreeAddress(t)
	daemontest.ListeningSite(t).Connect(hookConfig+"gitsnap_webhook_secret: s", repo.Path, address).AwaitListener("webhook", bridge.StateOK, "")
	var idle []net.Conn
	for range 200 {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		defer conn.Close()
		idle = append(idle, conn)
	}

	assert.Equal(t, http.StatusAccepted, sendHook(address, "s"))
	_, _ = io.WriteString(idle[0], "GET / HTTP/1.0\r\n\r\n")
	answer, _ := io.ReadAll(idle[0])
	assert.Empty(t, answer, "the oldest was dropped")
}

func TestMetricsAndHealthFollowARemote(t *testing.T) {
	t.Parallel()
	repo, address := gittest.NewRepo(t, gittest.Files{"a": "1"}), daemontest.FreeAddress(t)
	commit, tags := repo.Git("rev-parse", "master"), ""
	for n := range 300 {
		tags += fmt.Sprintf("create refs/tags/a%d %s\n", n, commit)
	}
	repo.Pipe(tags, "update-ref", "--stdin")
	server := repo.Serve(httptest.NewServer)
	server.Use(gittest.Answer(http.StatusBadGateway, ""))
	m := daemontest.ListeningSite(t).Connect("gitfs_remotes: [{'%s': [name: states]}]\ngitsnap_metrics_listen: %s", server.URL, address)
	m.AwaitListener("metrics", bridge.StateOK, "")
	get := func(path string) string {
		status, body := daemontest.AskHTTP(http.MethodGet, "http://"+address+path, "", nil)
		return fmt.Sprintf("%d %s", status, body)
	}
	const remote = `{kind="fileserver",remote="states"`

	assert.Equal(t, "503 unavailable\nfileserver states has nothing to serve\n", get("/healthz"))
	scrape := get("/metrics")
	assert.Contains(t, scrape, "gitsnap_remote_unavailable"+remote+"} 1\n")
	assert.NotContains(t, scrape, "gitsnap_remote_last_success_timestamp_seconds")

	server.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) { git.ServeHTTP(w, r) })
	m.Update()
	m.Read("base", "a")
	assert.Equal(t, "200 ok\n", get("/healthz"))
	scrape = get("/metrics")
	assert.Contains(t, scrape, `gitsnap_served_commit_info{commit="`+commit+`",kind="fileserver",name="base",remote="states"} 1`)
	assert.Equal(t, 20, strings.Count(scrape, "gitsnap_served_commit_info{"))
	assert.Contains(t, scrape, "gitsnap_remote_poll_interval_seconds"+remote+"} 60\n")
	assert.Contains(t, scrape, "gitsnap_remote_served_refs"+remote+"} 301\n")
	assert.Contains(t, scrape, `gitsnap_request_duration_seconds_count{op="find"} 1`+"\n")
	assert.Contains(t, scrape, "gitsnap_remote_last_success_timestamp_seconds"+remote)
	assert.Regexp(t, "gitsnap_fetches_total"+remote+`,result="success"} [1-9]`, scrape)
	assert.Regexp(t, "gitsnap_fetch_duration_seconds_count"+remote+"} [1-9]", scrape)
	assert.Regexp(t, "\ngitsnap_cache_size_bytes [1-9]", scrape)

	server.Use(gittest.Answer(http.StatusBadGateway, ""))
	m.Update()
	assert.Equal(t, "200 degraded\nfileserver states is failing\n", get("/healthz"))
	scrape = get("/metrics")
	assert.Contains(t, scrape, "gitsnap_remote_failing"+remote+"} 1\n")
	assert.Contains(t, scrape, "gitsnap_remote_unavailable"+remote+"} 0\n")
	assert.Regexp(t, "gitsnap_fetches_total"+remote+`,result="failure"} [1-9]`, scrape)
}

func TestMetricsShowPinsAndRefusedCommits(t *testing.T) {
	t.Parallel()
	repo, address := gittest.NewRepo(t, gittest.Files{"a": "1"}), daemontest.FreeAddress(t)
	m := daemontest.ListeningSite(t).Connect(`
gitfs_remotes: [{'%s': [name: states, max_entries: 2, validate: '! grep broken a']}]
gitfs_saltenv_blacklist: [draft]
gitsnap_metrics_listen: %s`, repo.Path, address)
	m.AwaitListener("metrics", bridge.StateOK, "")
	scrape := func() string {
		m.Update()
		_, body := daemontest.AskHTTP(http.MethodGet, "http://"+address+"/metrics", "", nil)
		return body
	}
	const refused = `gitsnap_remote_refused_refs{kind="fileserver",remote="states"} `
	assert.Contains(t, scrape(), refused+"0\n")

	pinned := daemontest.Call[bridge.Report[bridge.Change]](m, bridge.OpPin, bridge.PinArgs{Env: "base"})
	repo.Commit("master", gittest.Files{"a": "2"})
	repo.Commit("master", gittest.Files{"a": "3"})
	repo.Commit("dev", gittest.Files{"a": "broken"})
	repo.Commit("draft", gittest.Files{"a": "too many", "b": "files, but", "c": "never served"})
	scraped := scrape()
	assert.Contains(t, scraped, refused+"1\n")
	assert.Contains(t, scraped, `gitsnap_pin_behind_commits{env="base",kind="fileserver",remote="states"} 2`+"\n")
	assert.Contains(t, scraped, `gitsnap_pinned_since_timestamp_seconds{by="pin",env="base"} `)
	assert.Contains(t, scraped, `gitsnap_generation_info{generation="`+pinned.Generation+`"} 1`)

	daemontest.Call[bridge.Report[bridge.Change]](m, bridge.OpUnpin, bridge.Unpin{Env: "base"})
	assert.NotContains(t, scrape(), "gitsnap_pin")
}

func TestMetricsCountMinionsAndShowAStuckTrial(t *testing.T) {
	t.Parallel()
	address := daemontest.FreeAddress(t)
	f := daemontest.NewFleet(daemontest.NewSite(t).BesideMaster(), "compile_events: true\ngitsnap_metrics_listen: "+address).WithRelay()
	f.AwaitListener("metrics", bridge.StateOK, "")
	get := func(path string) string {
		_, body := daemontest.AskHTTP(http.MethodGet, "http://"+address+path, "", nil)
		return body
	}
	for _, minion := range []string{"web1", "web2", "web3"} {
		_, end := f.Run(minion, minion, bridge.RunHighstate)
		end(bridge.Result{HasFailed: minion == "web3"})
	}
	daemontest.Branch(f.States, "fix", "s2")
	f.Try("fix", "web1")
	daemontest.Call[bridge.Fleet](f.Master, bridge.OpFleet, bridge.AskFleet{Minions: []string{}}) // waits for the returns

	scraped := get("/metrics")
	for _, line := range []string{
		`minions{state="current"} 1`, `minions{state="behind"} 1`, `minions{state="failing"} 1`,
		`trial_minions{env="base",ref="fix"} 1`, `trial_failing{env="base",ref="fix"} 0`,
	} {
		assert.Contains(t, scraped, "gitsnap_"+line+"\n")
	}
	assert.NotContains(t, scraped, "web1")
	assert.Equal(t, "ok\n", get("/healthz"))

	f.States.Git("branch", "-D", "fix")
	f.Update()
	assert.Contains(t, get("/metrics"), `gitsnap_trial_failing{env="base",ref="fix"} 1`)
	assert.Equal(t, "degraded\na trial cannot follow its ref, or cannot be served\n", get("/healthz"))
}

func TestAScrapeDoesNotWaitForAFirstFetch(t *testing.T) {
	t.Parallel()
	server, address := gittest.NewRepo(t, gittest.Files{"a": "1"}).Serve(httptest.NewServer), daemontest.FreeAddress(t)
	server.Use(gittest.Hang)
	site := daemontest.NewSite(t)
	site.Identity.MasterPID, site.ColdWait = os.Getpid(), time.Hour
	site.Start().Connect("gitfs_remotes: ['%s']\ngitsnap_metrics_listen: %s", server.URL, address)

	gittest.Eventually(t, "an answer", func() bool {
		status, _ := daemontest.AskHTTP(http.MethodGet, "http://"+address+"/healthz", "", nil)
		return status == http.StatusServiceUnavailable
	})
}
