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
