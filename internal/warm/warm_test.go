package warm_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestAfterAPushWhatWasInUseIsExtractedUnasked(t *testing.T) {
	t.Parallel()
	repo, site := gittest.NewRepo(t, gittest.Files{"read": "1", "unread": "2"}), daemontest.NewSite(t).Start()
	m := site.Connect("gitfs_remotes: [%q]", repo.Path)
	m.Read("base", "read")
	repo.Commit("master", gittest.Files{"read": "3", "unread": "4"})
	m.Update()

	fileOf := func(content string) []string {
		id := repo.Blob(content)
		return site.Glob(filepath.Join("objects", id[:2], id[2:]))
	}
	gittest.Eventually(t, "the new file", func() bool { return len(fileOf("3")) > 0 })
	assert.Empty(t, fileOf("4"))
}
