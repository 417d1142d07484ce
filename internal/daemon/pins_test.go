package daemon_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const statesAndPillar = "gitsnap_poll: false\ngitfs_remotes: [%q]\next_pillar: [['__env__ %s']]\n"

type pinReport = bridge.Report[bridge.Difference]

// fleet is a repository of states and one of pillar, in which the file f names the version.
type fleet struct {
	*master
	site           *site
	states, pillar *gittest.Repo
	options        string
}

func newFleet(site *site, options string) *fleet {
	f := &fleet{site: site.start(), options: options}
	f.states, f.pillar = gittest.NewRepo(site.t, files{"f": "s1"}), gittest.NewRepo(site.t, files{"f": "p1"})
	f.connect()
	require.Equal(site.t, "s1 p1", f.serves())
	return f
}

func (f *fleet) connect() {
	f.master = f.site.connect(statesAndPillar+f.options, f.states.Path, f.pillar.Path)
}

func (f *fleet) restart() {
	f.site.restart()
	f.connect()
}

// wipe deletes the cache under a stopped daemon.
func (f *fleet) wipe() {
	f.site.stop()
	require.NoError(f.t, os.RemoveAll(f.site.CacheDir))
	require.NoError(f.t, os.Mkdir(f.site.CacheDir, 0o700))
	f.site.start()
	f.connect()
}

// reconfigure restarts with other options.
func (f *fleet) reconfigure(options string) {
	f.options = options
	f.restart()
}

// push deploys each version to the repository of its first letter in one update, and returns the last commit.
func (f *fleet) push(versions ...string) (commit string) {
	for _, version := range versions {
		commit = map[byte]*gittest.Repo{'s': f.states, 'p': f.pillar}[version[0]].Commit("master", files{"f": version})
	}
	f.updateAll()
	return commit
}

func (f *fleet) serves() string {
	f.t.Helper()
	return f.read("base", "f") + " " + content(f.t, f.pillarDir(), "f")
}

func (m *master) rollback() pinReport {
	m.t.Helper()
	return call[pinReport](m, bridge.OpRollback, bridge.Rollback{Env: "base"})
}

func (m *master) pin(commits ...string) {
	m.t.Helper()
	call[pinReport](m, bridge.OpPin, bridge.PinArgs{Env: "base", Commits: commits})
}

func (m *master) unpin() pinReport {
	m.t.Helper()
	return call[pinReport](m, bridge.OpUnpin, bridge.Unpin{Env: "base"})
}

func (m *master) report() bridge.Report[bridge.Status] {
	return call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil)
}

// failure returns why a request fails.
func (m *master) failure(op string, args any) string {
	m.t.Helper()
	_, err := bridge.Call[any](m.Client, op, args)
	require.Error(m.t, err)
	return err.Error()
}

func TestRollbackUndoesOneUpdateAtATime(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	f.push("s2", "p2")
	f.push("p3")
	f.push("s4", "p4")

	for _, want := range []string{"s2 p3", "s2 p2", "s1 p1"} {
		assert.Equal(t, "rollback", f.rollback().Pins["base"].By)
		assert.Equal(t, want, f.serves())
	}
	assert.Contains(t, f.failure(bridge.OpRollback, bridge.Rollback{Env: "base"}), "nothing that it served earlier")

	assert.Contains(t, f.failure(bridge.OpRollback, bridge.Rollback{Env: "base", To: new(int64(2))}), "add force=True")
	call[pinReport](f.master, bridge.OpRollback, bridge.Rollback{Env: "base", To: new(int64(2)), Force: true})
	assert.Equal(t, "s2 p3", f.serves())
	assert.Empty(t, call[pinReport](f.master, bridge.OpUnpin, bridge.Unpin{Env: "base", Force: true}).Pins)
	assert.Equal(t, "s4 p4", f.serves())
}

func TestARepeatedRequestRollsBackOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	f.push("s2")
	f.push("s3")

	for range 2 {
		call[pinReport](f.master, bridge.OpRollback, bridge.Rollback{Env: "base", Request: "same"})
		f.restart()
	}

	assert.Equal(t, "s2 p1", f.serves())
}

func TestRollbackNeedsNoRemoteEvenAfterAForcePush(t *testing.T) {
	t.Parallel()
	f := newFleet(collectingSite(t), "")
	forcePush(f.states, "master", files{"f": "s2"})
	forcePush(f.pillar, "master", files{"f": "p2"})
	f.updateAll()
	f.site.compact(f.master, f.states, f.pillar)
	f.site.awaitCollection()
	remove(t, f.states.Path, f.pillar.Path)
	f.restart()

	call[pinReport](f.master, bridge.OpRollback, bridge.Rollback{Env: "base", To: new(int64(0))})

	assert.Equal(t, "s1 p1", f.serves())
}

func TestAPinOutlastsPushesRestartsAndCollection(t *testing.T) {
	t.Parallel()
	f := newFleet(collectingSite(t), "gitsnap_history: 0")
	f.pin()
	forcePush(f.states, "master", files{"f": "s2"})
	f.states.Commit("dev", files{"f": "dev"})
	f.push("p2")
	f.push("p3")

	f.site.compact(f.master, f.states, f.pillar)
	f.site.awaitCollection()
	f.restart()

	assert.Equal(t, "s1 p1", f.serves())
	assert.Equal(t, "dev", f.read("dev", "f"), "other environments go on")
	assert.Equal(t, []string{"base"}, f.update().Pinned)
	assert.Equal(t, 2, only(t, f.report().Pins["base"].Pillar).Behind)
	assert.Contains(t, strings.Join(f.findings(bridge.Doctor{}), "\n"), "2 commit(s) behind")
	assert.Equal(t, "clean", call[bridge.Checked](f.master, bridge.OpCheck, nil).Result)
}

func TestAPinAtNamedCommits(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	neverServed := f.states.Commit("master", files{"f": "s2"})
	served := f.push("s3", "p3")
	f.push("p4")

	f.pin(neverServed[:8])
	assert.Equal(t, "s2 p4", f.serves())
	f.pin(strings.ToUpper(served))
	assert.Equal(t, "s2 p3", f.serves())

	for want, args := range map[string]bridge.PinArgs{
		`there is no environment "bsae"`:          {Env: "bsae"},
		`"main" is no commit id`:                  {Env: "base", Commits: []string{"main"}},
		"has a commit deadbeef":                   {Env: "base", Commits: []string{"deadbeef"}},
		"Give one for each remote":                {Env: "base", Commits: []string{neverServed, head(f.states)}},
		`no remote is named "elsewhere"`:          {Env: "base", Commits: []string{served}, Names: []string{"elsewhere"}},
		"a pin holds every remote of the environ": {Env: "base", Names: []string{f.states.Path}},
	} {
		assert.Contains(t, f.failure(bridge.OpPin, args), want)
	}
	assert.Equal(t, "s2 p3", f.serves())
}

func TestAPinHoldsAnEnvironmentWhoseBranchComesOrGoes(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	f.states.Commit("dev", files{"f": "dev"})
	f.updateAll()
	call[pinReport](f.master, bridge.OpPin, bridge.PinArgs{Env: "dev"})

	f.states.Git("branch", "-D", "dev")
	f.pillar.Commit("dev", files{"f": "too late"})
	f.updateAll()

	assert.Equal(t, []string{"base", "dev"}, f.envs())
	assert.Equal(t, "dev", f.read("dev", "f"))
	assert.Empty(t, call[[]bridge.Render](f.master, bridge.OpPillar, bridge.Pillar{PillarEnv: "dev"}))
	call[pinReport](f.master, bridge.OpUnpin, bridge.Unpin{Env: "dev"})
	assert.Equal(t, []string{"base"}, f.envs())
}

func TestARunInFlightKeepsItsCommitThroughARollback(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	site := newSite(t).besideMaster().start()
	m := site.connect(justFiles, repo.Path)
	site.relay(bridge.Watch{CannotAsk: true}, justFiles, repo.Path)
	m.update()
	repo.Commit("master", files{"f": "22"})
	m.update()
	m.begin()

	m.rollback()

	assert.EqualValues(t, 2, m.size("f"))
	assert.Equal(t, "1", m.read("base", "f"))
}

func TestAPinFetchesTheSubmodulesOfACommitThatWasNeverATip(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	old, _ := forge.Add("old.git", files{"f": "old"})
	repo, url := forge.Add("states.git", files{"top.sls": ""})
	commit := repo.Link("master", at("sub", "../old.git", head(old)))
	repo.Pipe("commit refs/heads/master\ncommitter t <t@t> 1 +0000\ndata 0\nfrom "+commit+"\nD sub\n", "fast-import", "--quiet")
	site := collectingSite(t).start()
	m := site.connect(withParts, url)
	require.Equal(t, missing, m.read("base", "sub/f"))

	m.pin(commit)
	site.compact(m, repo)
	site.awaitCollection()
	site.restart()

	assert.Equal(t, "old", site.connect(withParts, url).read("base", "sub/f"))
}

func TestMastersThatServeTheSameCommitsShowTheSameGeneration(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "1"})
	one := serve(t, bothHalves, repo.Path)
	first := one.report().Generation
	repo.Commit("master", files{"f": "2"})
	other := serve(t, bothHalves, repo.Serve(httptest.NewServer).URL)

	assert.NotEqual(t, first, other.report().Generation)
	one.updateAll()
	assert.Equal(t, other.report().Generation, one.report().Generation)
	assert.Equal(t, first, one.rollback().Generation)
}

func TestDamagedPinsAreMendedOrNothingIsServed(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	f.pin()
	f.push("s2")
	path := filepath.Join(f.site.Identity.PinsDir, "pins.json")

	rot(t, path)
	f.restart()
	assert.Equal(t, "s1 p1", f.serves())

	f.site.stop()
	truncate(t, path, path+".spare")
	f.site.start()
	f.connect()
	assert.Contains(t, f.refusal("base"), "cannot read which environments are pinned")
	remove(t, path)
	assert.Equal(t, "s2 p1", f.serves())
}
