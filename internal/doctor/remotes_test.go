package doctor_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
	"gitsnap/internal/process"
)

func TestDoctorNamesTheSettingsThatHaveNoEffect(t *testing.T) {
	url := gittest.NewRepo(t, gittest.Files{"top.sls": ""}).Serve(httptest.NewServer).URL
	gittest.Home(t, gittest.Files{".gitconfig": `[http]
		emptyAuth
		extraHeader = X-Token: hunter2
		version = HTTP/1.1
		followRedirects = true
		[http "` + url + `"]
		sslVerify = false
		[http "https://other.example.com"]
		postBuffer = 1`})
	t.Setenv(process.Withhold("OURS_A"), "hunter2")

	m := daemontest.Serve(t, "gitfs_remotes: [%q]\ngitsnap_pass_env: [OURS_*, HOME, THEIRS]", url)

	findings := strings.Join(m.Findings(bridge.Doctor{}), "\n")
	assert.Contains(t, findings, "warning credentials: gitsnap ignores these keys of git's config [http.emptyauth http.followredirects http.sslverify]")
	assert.Contains(t, findings, "that the master's environment lacks [THEIRS]")
	assert.NotContains(t, findings, "hunter2")
}
