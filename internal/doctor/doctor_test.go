package doctor_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestDoctorMissesTheRelayOfARunningMaster(t *testing.T) {
	site := daemontest.NewSite(t).BesideMaster()
	site.RelayWait = time.Millisecond
	m := site.Start().Connect(daemontest.JustFiles, gittest.NewRepo(t, gittest.Files{"top.sls": ""}).Path)

	assert.Contains(t, strings.Join(m.Findings(bridge.Doctor{}), "\n"), "fault engine: the relay to Salt's event bus is not running")
}

func TestDoctorNamesOnlyATrialThatIsStuck(t *testing.T) {
	f := daemontest.NewFleet(daemontest.NewSite(t).BesideMaster(), "").WithRelay()
	daemontest.Branch(f.States, "fix", "s2")
	f.Try("fix", "web1")
	assert.NotContains(t, strings.Join(f.Findings(bridge.Doctor{}), "\n"), "trial")

	f.States.Git("branch", "-D", "fix")
	f.Update()
	assert.Contains(t, strings.Join(f.Findings(bridge.Doctor{}), "\n"), `warning trials: the trial of "fix" keeps its last commit`)
}

func TestDoctor(t *testing.T) {
	a := gittest.NewRepo(t, gittest.Files{"top.sls": "a", "states/x.sls": "", "_modules/m.py": "a", "pillar/top.sls": ""})
	b := gittest.NewRepo(t, gittest.Files{"top.sls": "b", "_modules/m.py": "b", "_runners/r.py": ""})
	branched := gittest.NewRepo(t, gittest.Files{"top.sls": ""})
	branched.Commit("wip", gittest.Files{"top.sls": "forgotten"})
	paths := strings.NewReplacer("$a", a.Path, "$b", b.Path, "$c", branched.Path)

	for _, test := range []struct {
		config string
		args   bridge.Doctor
		want   []string
	}{
		{config: "gitfs_remotes: [$a]"},
		{config: "gitfs_remotes: [$a]\ngitfs_bsae: x", want: []string{`warning config: ignoring unknown option "gitfs_bsae" [] Did you mean`}},
		{config: "gitfs_remotes: [$a]\ngitsnap_auto_sync: true"},
		{config: "gitfs_remotes: [$a, /no/such]", want: []string{"fault remote: remote /no/such: "}},
		{config: "gitfs_remotes: [$a: [base: main]]", want: []string{`warning refs: remote $a: it has no branch or tag "main"`, "warning top: each"}},
		{config: "gitfs_remotes: [$a, $b]", want: []string{
			"warning modules: salt://_modules/m.py comes from remote $a (_modules/m.py), which shadows another version in remote $b",
			"warning modules: the master lacks these modules, or has another version of them [salt://_runners/r.py]",
			"warning top: salt://top.sls comes from remote $a (top.sls), which shadows another version in remote $b (top.sls) in these environments [base]",
		}},
		{config: "gitfs_remotes: [$a: [root: states]]", want: []string{
			"where Salt does not sync them [_modules/m.py] Give that remote sync_modules: true.",
			`warning top: remote $a has a top file that Salt cannot find: top.sls is outside its root "states"`,
		}},
		{config: "gitfs_remotes: [$a, $b: [mountpoint: b]]", want: []string{"[_modules/m.py _runners/r.py] Give that remote sync_modules: [modules, runners]."}},
		{config: "gitfs_remotes: [$a: [root: states], $a: [root: _modules, mountpoint: _modules], $c]\ngitfs_saltenv_whitelist: [base, wip]"},
		{config: "gitfs_remotes: [$c]", want: []string{"[environment base: master of remote $c environment wip: wip of remote $c]"}},
		{config: "gitfs_remotes: [$c]", args: bridge.Doctor{StateTopSaltenv: "base"}},
		{config: "gitfs_remotes: [$a]\next_pillar: [['master file://$a': [root: pillar]]]", want: []string{
			"fault pillar: every minion can read the files of pillar entry master file://$a through gitfs remote $a [salt://pillar/?saltenv=base]",
		}},
		{config: "gitfs_remotes: [$a: [root: states, sync_modules: true], $c: [saltenv_whitelist: base]]\next_pillar: [[$a: [root: pillar]]]"},
		{config: "gitfs_remotes: [$c: [saltenv_blacklist: wip]]\next_pillar: [[wip $c]]", want: []string{"[salt://?saltenv=" + branched.Git("rev-parse", "wip")}},
		{config: "gitfs_remotes: [$c: [saltenv_whitelist: base]]\next_pillar: [[wip $c]]"},
		{config: "gitfs_remotes: [$a]\next_pillar: [[$b]]", args: bridge.Doctor{PillarCache: true}, want: []string{"warning pillar: pillar_cache is on"}},
		{config: "gitfs_remotes: [$a]\next_pillar: [[$b: [root: _modules]]]", want: []string{"has no top.sls in these refs, so they give an empty pillar [master]"}},
		{config: "gitfs_remotes: [$a]\next_pillar: [[$b: [mountpoint: x]]]", want: []string{"has a mountpoint, and no other entry reads it"}},
		{config: "gitfs_remotes: [$a]\next_pillar: [[$b: [root: '1. \"old. one']]]", want: []string{`"1. \"old. one"`}},
		{config: "gitfs_remotes: [$a]\next_pillar: [[mastr $b]]", want: []string{`fault refs: remote $b: it has no branch or tag "mastr"`}},
	} {
		t.Run(test.config, func(t *testing.T) {
			found := daemontest.Serve(t, "%s", paths.Replace(test.config)).Findings(test.args)
			require.Len(t, found, len(test.want), strings.Join(found, "\n"))
			for i, want := range test.want {
				assert.Contains(t, found[i], paths.Replace(want))
			}
		})
	}
}

func TestDoctorReachesEachRemoteAndDeploysNothing(t *testing.T) {
	repo := gittest.NewRepo(t, gittest.Files{"a": "1"})
	m := daemontest.Serve(t, "gitfs_remotes: [%q]", repo.Path)
	m.Update()
	repo.Commit("master", gittest.Files{"a": "2"})

	assert.Empty(t, m.Findings(bridge.Doctor{}))
	assert.Equal(t, "1", m.Read("base", "a"))

	require.NoError(t, os.Rename(repo.Path, repo.Path+".away"))
	assert.Contains(t, fmt.Sprint(m.Findings(bridge.Doctor{})), "fault remote: remote "+repo.Path)
	assert.Equal(t, bridge.StateOK, m.Status().State)
}

func TestDoctorReportsPointersThatAreServed(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	pointer := forge.Upload("large")
	content := gittest.Files{
		".gitattributes": gittest.TracksBin, "states/a.bin": pointer, "states/untracked.iso": pointer, "states/text": "see " + pointer,
		"pillar/top.sls": "", "pillar/key.bin": pointer, "clean/f": "", "states/long": strings.Repeat(pointer, 20),
	}
	for i := range 12 {
		content[fmt.Sprintf("many/%02d.bin", i)] = pointer
	}
	repo, url := forge.Add("states.git", content)
	repo.Commit("dev", gittest.Files{"states/a.bin": pointer, "states/dev.bin": pointer})
	site := daemontest.NewSite(t).Start()
	findings := func(config string) string {
		all := site.Connect(config, url).Findings(bridge.Doctor{})
		return strings.Join(slices.DeleteFunc(all, func(line string) bool { return strings.HasPrefix(line, "warning top") }), "\n")
	}
	problem := "warning lfs: remote " + url + " serves Git LFS pointers in the place of these files "

	assert.Equal(t, problem+"[a.bin in master untracked.iso in master dev.bin in dev] To serve their content, "+
		"remove lfs: false from that remote, or gitsnap_lfs: false, and run salt-run gitsnap.reload.", findings("gitfs_remotes: [%q: [root: states, lfs: false]]"))
	assert.Contains(t, findings("gitfs_remotes: [%[1]q: [root: clean, saltenv_whitelist: dev]]\next_pillar: [[%[1]q: [root: pillar, lfs: false]]]"), "[key.bin in master]")
	assert.Contains(t, findings("gitfs_remotes: [%q: [root: many, lfs: false]]"), "09.bin in master and more]")
	assert.Empty(t, findings("gitfs_remotes: [%q: [root: clean, saltenv_whitelist: base]]"))
	assert.Contains(t, findings("gitfs_remotes: [%q: [root: states, saltenv_whitelist: base, lfs: true]]"), "[untracked.iso in master] No .gitattributes")
	assert.Contains(t, findings("gitfs_remotes: [%q: [root: states, saltenv_whitelist: base]]"), "[untracked.iso in master] No .gitattributes")

	repo.Commit("master", gittest.Files{"many/lost.bin": gittest.Pointer("lost")})
	site.Connect("gitfs_remotes: [%q]", url).Update()
	assert.Contains(t, findings("gitfs_remotes: [%q: [root: many]]"), `"many/lost.bin" (from `+url+") cannot be had")
}
