package daemon_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
)

func TestAWorkerServesTheNextFetchUnlessItsLastFailed(t *testing.T) {
	repo := gittest.NewRepo(t, files{"f": "1"})
	server := repo.Serve(httptest.NewServer)
	m := serve(t, "gitfs_remotes: [%q]", server.URL)
	m.update()
	trigger := doomNextWorker(t)

	repo.Commit("master", files{"f": "2"})
	assert.Empty(t, m.update().Error)
	assert.Empty(t, m.update().Error)
	server.Use(gittest.Answer(http.StatusInternalServerError, ""))
	assert.Contains(t, m.update().Error, "HTTP 500")
	assert.FileExists(t, trigger, "no worker was started")

	assert.Contains(t, m.update().Error, "out of luck")
}

func TestAWorkerThatIsReusedHeedsAnEditOfGitsConfig(t *testing.T) {
	dir := t.TempDir()
	global, included := filepath.Join(dir, "global"), filepath.Join(dir, "included")
	t.Setenv("GIT_CONFIG_GLOBAL", global)
	m := serve(t, "gitfs_remotes: [http://127.0.0.1:1/repo]")
	leadTo := func(config, content string) {
		url := gittest.NewRepo(t, files{"f": content}).Serve(httptest.NewServer).URL
		require.NoError(t, os.WriteFile(config, []byte("[url \""+url+"\"]\ninsteadOf = http://127.0.0.1:1/repo\n"), 0o600))
		m.update()
		assert.Equal(t, content, m.read("base", "f"))
	}

	leadTo(global, "first")
	leadTo(global, "second")
	require.NoError(t, os.WriteFile(global, []byte("[include]\npath = included\n"), 0o600))
	leadTo(included, "third")
	leadTo(included, "fourth")
}
