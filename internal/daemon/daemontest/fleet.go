package daemontest

import (
	"fmt"
	"os"

	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const statesAndPillar = "gitsnap_poll: false\ngitfs_remotes: [%q]\next_pillar: [['__env__ %s']]\n"

// PinReport is the answer to a change of pins.
type PinReport = bridge.Report[bridge.Difference]

// Fleet is a repository of states and one of pillar, in which the file f names the version.
type Fleet struct {
	*Master
	Site           *Site
	States, Pillar *gittest.Repo
	Options        string
}

// NewFleet starts the daemon, which serves s1 and p1.
func NewFleet(site *Site, options string) *Fleet {
	f := &Fleet{Site: site.Start(), Options: options}
	f.States, f.Pillar = gittest.NewRepo(site.T, gittest.Files{"f": "s1"}), gittest.NewRepo(site.T, gittest.Files{"f": "p1"})
	f.Connect()
	require.Equal(site.T, "s1 p1", f.Serves())
	return f
}

// Connect sends the fleet's config.
func (f *Fleet) Connect() {
	f.Master = f.Site.Connect(statesAndPillar+f.Options, f.States.Path, f.Pillar.Path)
}

// Restart connects again too.
func (f *Fleet) Restart() {
	f.Site.Restart()
	f.Connect()
}

// Wipe deletes the cache under a stopped daemon.
func (f *Fleet) Wipe() {
	f.Site.Stop()
	require.NoError(f.T, os.RemoveAll(f.Site.CacheDir))
	require.NoError(f.T, os.Mkdir(f.Site.CacheDir, 0o700))
	f.Site.Start()
	f.Connect()
}

// Reconfigure restarts with other options.
func (f *Fleet) Reconfigure(options string) {
	f.Options = options
	f.Restart()
}

// Push deploys each version to the repository of its first letter in one update, and returns the last commit.
func (f *Fleet) Push(versions ...string) (commit string) {
	for _, version := range versions {
		commit = map[byte]*gittest.Repo{'s': f.States, 'p': f.Pillar}[version[0]].Commit("master", gittest.Files{"f": version})
	}
	f.UpdateAll()
	return commit
}

// Serves returns the versions of states and pillar in base.
func (f *Fleet) Serves() string {
	f.T.Helper()
	return f.Read("base", "f") + " " + gittest.Content(f.T, f.PillarDir(), "f")
}

// Rollback acts on base.
func (m *Master) Rollback() PinReport {
	m.T.Helper()
	return Call[PinReport](m, bridge.OpRollback, bridge.Rollback{Env: "base"})
}

// Pin acts on base.
func (m *Master) Pin(commits ...string) {
	m.T.Helper()
	Call[PinReport](m, bridge.OpPin, bridge.PinArgs{Env: "base", Commits: commits})
}

// Unpin acts on base.
func (m *Master) Unpin() PinReport {
	m.T.Helper()
	return Call[PinReport](m, bridge.OpUnpin, bridge.Unpin{Env: "base"})
}

// Deploy updates both halves, and returns the commit that it waited for.
func (m *Master) Deploy(args bridge.Update) (served, errors string) {
	m.T.Helper()
	args.Fileserver, args.Pillar = true, true
	report := Call[bridge.Report[bridge.Outcome]](m, bridge.OpUpdate, args)
	return report.Served, fmt.Sprint(report.Errors)
}

// Try has some minions try a ref as base.
func (m *Master) Try(ref string, minions ...string) PinReport {
	m.T.Helper()
	return Call[PinReport](m, bridge.OpTry, bridge.Try{Ref: ref, Env: "base", Minions: minions})
}

// Gets is Serves for a caller.
func (m *Master) Gets(caller bridge.Caller) string {
	m.T.Helper()
	caller.Step = bridge.StepPillar
	roots := Call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{Caller: caller})[0].Roots
	caller.Step = bridge.StepFiles
	file := Call[*bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: "f", Caller: caller})
	return string(Call[[]byte](m, bridge.OpRead, bridge.Read{Store: file.Store, Blob: file.Blob})) + " " + gittest.Content(m.T, roots[0].Path, "f")
}

// On is Gets for a minion.
func (m *Master) On(minion string) string {
	m.T.Helper()
	return m.Gets(bridge.Caller{Minion: minion})
}

// Branch is Commit for a branch that starts at master if it is new. It fetches nothing.
func Branch(repo *gittest.Repo, branch, version string) (commit string) {
	if repo.Git("branch", "--list", branch) == "" {
		repo.Git("branch", branch, "master")
	}
	return repo.Commit(branch, gittest.Files{"f": version})
}

// WithRelay gives a fleet beside a master a relay that sends barriers back, and has each minion refresh at once.
func (f *Fleet) WithRelay() *Fleet {
	f.Site.Relay(bridge.Watch{}, statesAndPillar+f.Options, f.States.Path, f.Pillar.Path)
	return f
}

// Run has a minion begin a published state job of a kind, and returns what it got and what ends the run.
func (f *Fleet) Run(minion, jid, applies string) (got string, end func(bridge.Result)) {
	f.T.Helper()
	job := bridge.Job{JID: jid, Funs: []string{"state.apply"}, Applies: applies}
	f.Tell(bridge.Heard{Kind: bridge.HeardPublished, Minions: []string{minion}, Job: job})
	Call[[]string](f.Master, bridge.OpEnvs, bridge.Envs{Caller: bridge.Caller{Minion: minion, Step: bridge.StepStart}})
	return f.On(minion), func(result bridge.Result) {
		job.Result = &result
		f.Tell(bridge.Heard{Kind: bridge.HeardReturned, Minion: minion, Job: job})
	}
}
