package deploy_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

var modelSeeds = flag.Int("model-seeds", 3, "how many random sequences TestNoBadOrHeldBackCommitIsEverServed runs")

// modelled is one repository as the model sees it. A version is the content of its file f.
type modelled struct {
	repo                    *gittest.Repo
	letter                  string
	commits                 map[string]string
	pushed, fetched, locked string
	// served lists the versions that base has had since the cache was made.
	served []string
}

func (r *modelled) newest() string {
	if r.locked != "" {
		return r.locked
	}
	return r.fetched
}

func (r *modelled) now() string { return r.served[len(r.served)-1] }

// model says what base must be served, from the manual's rules alone.
type model struct {
	*daemontest.Fleet
	random *rand.Rand
	repos  [2]*modelled
	bad    map[string]bool
	// pins is a stack: a rollback, a plain pin, or the first under the second.
	pins         []map[*modelled]string
	isRolledBack bool
}

func (m *model) pinned() map[*modelled]string {
	if len(m.pins) == 0 {
		return nil
	}
	return m.pins[len(m.pins)-1]
}

func (m *model) check() {
	for _, r := range m.repos {
		version, isPinned := m.pinned()[r]
		if !isPinned {
			version = r.newest()
		}
		if !m.bad[version] && (len(r.served) == 0 || version != r.now()) {
			r.served = append(r.served, version)
		}
		require.False(m.T, m.bad[r.now()])
	}
	require.Equal(m.T, m.repos[0].now()+" "+m.repos[1].now(), m.Serves())
}

func (m *model) someRepo() *modelled { return m.repos[m.random.IntN(2)] }

func (m *model) pushNew() {
	r := m.someRepo()
	r.pushed = fmt.Sprint(r.letter, len(r.commits)+1)
	r.commits[r.pushed] = r.repo.Commit("master", gittest.Files{"f": r.pushed})
}

func (m *model) pushBadAgain() {
	r := m.someRepo()
	for _, version := range slices.Sorted(maps.Keys(r.commits)) {
		if m.bad[version] {
			r.repo.Git("tag", "-f", r.pushed, "master") // or the remote would lose what is pinned
			r.repo.Git("update-ref", "refs/heads/master", r.commits[version])
			r.pushed = version
		}
	}
}

func (m *model) noteFetch() {
	for _, r := range m.repos {
		r.fetched = r.pushed
	}
}

func (m *model) fetch() {
	m.UpdateAll()
	m.noteFetch()
}

func (m *model) pinNow() {
	m.Pin()
	if m.pins = m.pins[:min(len(m.pins), 1)]; !m.isRolledBack {
		m.pins = nil
	}
	m.pins = append(m.pins, map[*modelled]string{m.repos[0]: m.repos[0].now(), m.repos[1]: m.repos[1].now()})
}

func (m *model) toggleLock() {
	if states := m.repos[0]; states.locked == "" {
		daemontest.Call[bridge.Locks](m.Master, bridge.OpLock, bridge.Lock{})
		states.locked = states.fetched
	} else {
		daemontest.Call[bridge.Locks](m.Master, bridge.OpUnlock, bridge.Lock{})
		states.locked = ""
	}
}

// rollBack leaves it to the daemon which repositories changed last. Each that moves must go to its last good version.
func (m *model) rollBack() {
	aimed, args, pin := m.repos[:], bridge.Rollback{Env: "base"}, map[*modelled]string{}
	if m.random.IntN(2) == 0 {
		aimed = []*modelled{m.someRepo()}
		args.Names = []string{aimed[0].repo.Path}
		maps.Copy(pin, m.pinned())
	}
	earlier := map[*modelled]string{}
	for _, r := range aimed {
		for _, version := range r.served {
			if !m.bad[version] && version != r.now() {
				earlier[r] = version
			}
		}
	}
	report, err := bridge.Call[daemontest.PinReport](m.Client, bridge.OpRollback, args)
	if len(earlier) == 0 {
		require.ErrorContains(m.T, err, "nothing that it served earlier")
		return
	}
	require.NoError(m.T, err)
	require.NotZero(m.T, len(report.Fileserver)+len(report.Pillar))
	for _, r := range aimed {
		if pin[r] = r.now(); r.letter == "s" && len(report.Fileserver) > 0 || r.letter == "p" && len(report.Pillar) > 0 {
			m.bad[r.now()], pin[r] = true, earlier[r]
		}
	}
	m.pins, m.isRolledBack = []map[*modelled]string{pin}, true
}

func (m *model) release() {
	_, err := bridge.Call[daemontest.PinReport](m.Client, bridge.OpUnpin, unpinBase)
	if len(m.pins) < 2 {
		m.noteFetch()
	}
	if len(m.pins) < 2 && (m.bad[m.repos[0].newest()] || m.bad[m.repos[1].newest()]) {
		require.ErrorContains(m.T, err, "still at the bad commit")
		return
	}
	require.NoError(m.T, err)
	m.pins = m.pins[:max(0, len(m.pins)-1)]
	m.isRolledBack = m.isRolledBack && len(m.pins) > 0
}

// A daemon that starts fetches by itself, so the model fetches around each restart.
func (m *model) restartWith(options string) {
	m.fetch()
	m.check()
	m.Reconfigure("gitsnap_history: 100\n" + options)
	m.check()
	m.fetch()
}

func (m *model) changeOption() {
	options := []string{"", "gitsnap_max_file_size: 2GiB", "gitsnap_max_entries: 999", "gitsnap_validate: exit 0"}
	m.restartWith(options[m.random.IntN(len(options))])
}

func (m *model) deleteCache() {
	m.fetch()
	m.check()
	m.Wipe()
	for _, r := range m.repos {
		r.served = nil
		if _, isPinned := m.pinned()[r]; !isPinned && m.bad[r.newest()] {
			// Its last good version went with the cache, so only a new push ends the refusal.
			require.Contains(m.T, fmt.Sprint(m.Report()), "[base]")
			r.pushed = fmt.Sprint(r.letter, len(r.commits)+1)
			r.commits[r.pushed] = r.repo.Commit("master", gittest.Files{"f": r.pushed})
			if r.locked != "" {
				m.toggleLock()
			}
		}
	}
	m.fetch()
}

func TestNoBadOrHeldBackCommitIsEverServed(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*modelSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{Fleet: daemontest.NewFleet(daemontest.CollectingSite(t), "gitsnap_history: 100"), random: rand.New(rand.NewPCG(seed, 0)), bad: map[string]bool{}}
			for i, repo := range []*gittest.Repo{m.States, m.Pillar} {
				first := "sp"[i:i+1] + "1"
				m.repos[i] = &modelled{repo: repo, letter: first[:1], commits: map[string]string{first: repo.Head()}, pushed: first, fetched: first}
			}
			steps := []struct {
				name   string
				weight int
				take   func()
			}{
				{"push", 1, m.pushNew},
				{"update", 2, m.fetch},
				{"deploy", 6, func() { m.pushNew(); m.fetch() }},
				{"deploy a bad commit again", 3, func() { m.pushBadAgain(); m.fetch() }},
				{"pin", 3, m.pinNow},
				{"lock or clear_lock", 2, m.toggleLock},
				{"rollback", 3, m.rollBack},
				{"unpin", 6, m.release},
				{"restart", 1, func() { m.restartWith(m.Options[len("gitsnap_history: 100"):]) }},
				{"change an option", 1, m.changeOption},
				{"delete the cache", 1, m.deleteCache},
			}
			var urn []int
			for i, step := range steps {
				urn = append(urn, slices.Repeat([]int{i}, step.weight)...)
			}
			for range 80 {
				m.check()
				step := steps[urn[m.random.IntN(len(urn))]]
				t.Log(step.name, "at", m.repos[0].now(), m.repos[1].now())
				step.take()
			}
			m.check()
		})
	}
}
