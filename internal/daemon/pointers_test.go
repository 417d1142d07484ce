package daemon_test

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

func TestDoctorReportsPointersThatAreServed(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	pointer := forge.Upload("large")
	content := files{
		".gitattributes": tracksBin, "states/a.bin": pointer, "states/untracked.iso": pointer, "states/text": "see " + pointer,
		"pillar/top.sls": "", "pillar/key.bin": pointer, "clean/f": "", "states/long": strings.Repeat(pointer, 20),
	}
	for i := range 12 {
		content[fmt.Sprintf("many/%02d.bin", i)] = pointer
	}
	repo, url := forge.Add("states.git", content)
	repo.Commit("dev", files{"states/a.bin": pointer, "states/dev.bin": pointer})
	site := newSite(t).start()
	findings := func(config string) string {
		all := site.connect(config, url).findings(bridge.Doctor{})
		return strings.Join(slices.DeleteFunc(all, func(line string) bool { return strings.HasPrefix(line, "warning top") }), "\n")
	}
	problem := "warning lfs: remote " + url + " serves Git LFS pointers in the place of these files "

	assert.Equal(t, problem+"[a.bin in master untracked.iso in master dev.bin in dev] To serve their content, "+
		"remove lfs: false from that remote, or gitsnap_lfs: false, and restart the master.", findings("gitfs_remotes: [%q: [root: states, lfs: false]]"))
	assert.Contains(t, findings("gitfs_remotes: [%[1]q: [root: clean, saltenv_whitelist: dev]]\next_pillar: [[%[1]q: [root: pillar, lfs: false]]]"), "[key.bin in master]")
	assert.Contains(t, findings("gitfs_remotes: [%q: [root: many, lfs: false]]"), "09.bin in master and more]")
	assert.Empty(t, findings("gitfs_remotes: [%q: [root: clean, saltenv_whitelist: base]]"))
	assert.Contains(t, findings("gitfs_remotes: [%q: [root: states, saltenv_whitelist: base, lfs: true]]"), "[untracked.iso in master] No .gitattributes")
	assert.Contains(t, findings("gitfs_remotes: [%q: [root: states, saltenv_whitelist: base]]"), "[untracked.iso in master] No .gitattributes")

	repo.Commit("master", files{"many/lost.bin": gittest.Pointer("lost")})
	site.connect("gitfs_remotes: [%q]", url).update()
	assert.Contains(t, findings("gitfs_remotes: [%q: [root: many]]"), `"many/lost.bin" (from `+url+") cannot be had")
}
