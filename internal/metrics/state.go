package metrics

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/remotes"
)

// maxCommits bounds the series of one remote, which may have thousands of tags.
const maxCommits = 20

// state turns a status into gauges at each scrape, so that none outlives what it describes.
type state struct {
	Options
	cacheSize slowValue
}

// Describe describes nothing, since the series come and go.
func (*state) Describe(chan<- *prometheus.Desc) {}

func (s *state) Collect(out chan<- prometheus.Metric) {
	g, report := gauges(out), s.Status()
	g.set("build_info", "The version of the daemon.", 1, "version", s.Version)
	g.set("config_errors", "Faults of the config that keep the fileserver or pillar from being served.", float64(len(report.Errors)))
	g.set("runs_in_flight", "Minions that are held on the commits of a state run.", float64(len(report.Runs)))
	g.set("generation_info", "The same on masters that serve the same commits.", 1, "generation", report.Generation)
	if size, isKnown := s.cacheSize.get(); isKnown {
		g.set("cache_size_bytes", "Disk space that the cache takes.", float64(size))
	}
	for name, listener := range report.Listeners {
		g.set("listener_failing", "Whether a listener's port, secret or certificate is at fault.", oneIf(listener.State != bridge.StateOK), "listener", name)
	}
	statuses := maps.Collect(report.Entries())
	for _, remote := range s.Remotes.All {
		if status, isOpen := statuses[remote.Key()]; isOpen {
			g.remote(remote, status)
		}
	}
	for env, pin := range report.Pins {
		g.pin(env, pin)
	}
	g.trials(report.Trials)
	g.set("orchestrations_in_flight", "Orchestrations and batches that are held on their commits.", float64(len(report.Orchestrations)))
	for state, count := range s.Minions() {
		g.set("minions", "Accepted minions, by how their last runs compare with what they are served.", float64(count), "state", state)
	}
}

// trials makes one series of those that have one ref.
func (g gauges) trials(trials []bridge.Trial) {
	minions, failing := map[[2]string]int{}, map[[2]string]bool{}
	for _, trial := range trials {
		key := [2]string{validLabel(trial.Env), validLabel(trial.Ref)}
		minions[key] += len(trial.Minions)
		failing[key] = failing[key] || isFailing(trial)
	}
	for key, count := range minions {
		g.set("trial_minions", "Minions that get the ref in the place of the environment.", float64(count), "env", key[0], "ref", key[1])
		g.set("trial_failing", "Whether the trial cannot follow its ref, or cannot be served.", oneIf(failing[key]), "env", key[0], "ref", key[1])
	}
}

func isFailing(trial bridge.Trial) bool {
	for _, tried := range trial.Entries() {
		if tried.Warning != "" || tried.Error != "" {
			return true
		}
	}
	return false
}

func (g gauges) pin(env string, pin bridge.Pinned) {
	if env != validLabel(env) {
		return // as in foremost
	}
	if since, err := time.Parse(time.RFC3339, pin.Since); err == nil {
		g.set("pinned_since_timestamp_seconds", "When the environment was pinned or rolled back.", float64(since.Unix()), "env", env, "by", pin.By)
	}
	for remote, held := range pin.Entries() {
		g.set("pin_behind_commits", "Commits of the remote that a pin keeps from the environment.", float64(held.Behind),
			"env", env, "kind", remote.Kind, "remote", remote.Label)
	}
}

func (g gauges) remote(remote *remotes.Remote, status bridge.Status) {
	set := func(name, help string, value float64, labels ...string) {
		g.set(name, help, value, append(labels, "kind", remote.Kind, "remote", remote.Label)...)
	}
	set("remote_failing", "Whether the last fetch failed, or a ref is missing or refused.", oneIf(status.State == bridge.StateFailing))
	set("remote_unavailable", "Whether the remote makes minions' requests fail.", oneIf(len(status.Refuses) > 0))
	set("remote_locked", "Whether fileserver.lock holds the remote.", oneIf(status.LockedSince != ""))
	set("remote_served_refs", "Environments, or for pillar refs, that the remote serves.", float64(len(status.Commits)))
	set("remote_refused_refs", "Branches and tags whose newest commits failed a check, and are not served.", float64(countRefused(remote)))
	if status.LastSuccess != nil {
		if last, err := time.Parse(time.RFC3339, *status.LastSuccess); err == nil {
			set("remote_last_success_timestamp_seconds", "When the remote was last fetched.", float64(last.Unix()))
		}
	}
	if remote.Poll {
		set("remote_poll_interval_seconds", "How often the remote is polled.", remote.Interval.Seconds())
	}
	named := remote.NamedRefs
	if remote.File != nil {
		named = slices.Concat([]string{config.BaseEnv}, named)
	}
	for _, name := range foremost(status.Commits, named) {
		set("served_commit_info", "The commit of an environment, or for pillar of a ref.", 1, "name", name, "commit", status.Commits[name])
	}
}

// countRefused leaves out a ref that is gone, and one that the entry would never serve.
func countRefused(remote *remotes.Remote) (count int) {
	manifest := remote.Mirror.Manifest()
	if manifest == nil {
		return 0
	}
	for name, ref := range remote.Refs(manifest) {
		if ref.Fault != "" && !manifest.Refs[name].Commit.IsZero() && remote.MayServe(name) {
			count++
		}
	}
	return count
}

// foremost returns the keys of at most maxCommits commits: those that the config names, and then by the alphabet.
func foremost(commits map[string]string, named []string) []string {
	var chosen []string
	for _, name := range slices.Concat(named, slices.Sorted(maps.Keys(commits))) {
		// Two names that are not UTF-8 could become one label, which fails the whole scrape.
		if _, isServed := commits[name]; isServed && name == validLabel(name) && !slices.Contains(chosen, name) {
			chosen = append(chosen, name)
			if len(chosen) == maxCommits {
				break
			}
		}
	}
	return chosen
}

type gauges chan<- prometheus.Metric

// set takes labels as pairs of a name and a value.
func (g gauges) set(name, help string, value float64, labels ...string) {
	pairs := prometheus.Labels{}
	for pair := range slices.Chunk(labels, 2) {
		pairs[pair[0]] = validLabel(pair[1])
	}
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc("gitsnap_"+name, help, nil, pairs), prometheus.GaugeValue, value)
}

// validLabel keeps the client from panicking.
func validLabel(text string) string { return strings.ToValidUTF8(text, "?") }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
