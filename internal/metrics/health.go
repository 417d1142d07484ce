package metrics

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"gitsnap/bridge"
)

// health fails only if minions are refused. While a forge is down every master's fetches fail, and
// a load balancer must not then drop them all. It quotes no error, since anyone may ask.
func health(status func() bridge.Report[bridge.Status]) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		report := status()
		var fatal, minor []string
		if len(report.Errors) > 0 {
			fatal = append(fatal, "the config has an error, or the pins or the cache cannot be read")
		}
		for remote, status := range report.Entries() {
			if len(status.Refuses) > 0 {
				fatal = append(fatal, fmt.Sprintf("%s %s has nothing to serve", remote.Kind, remote.Label))
			} else if status.State != bridge.StateOK {
				minor = append(minor, fmt.Sprintf("%s %s is %s", remote.Kind, remote.Label, status.State))
			}
		}
		if slices.ContainsFunc(report.Trials, isFailing) {
			minor = append(minor, "a trial cannot follow its ref, or cannot be served")
		}
		for _, name := range slices.Sorted(maps.Keys(report.Listeners)) {
			if state := report.Listeners[name].State; state != bridge.StateOK {
				minor = append(minor, fmt.Sprintf("the %s listener is %s", name, state))
			}
		}
		state, code := "ok", http.StatusOK
		if len(fatal) > 0 {
			state, code = "unavailable", http.StatusServiceUnavailable
		} else if len(minor) > 0 {
			state = "degraded"
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(code)
		_, _ = fmt.Fprintln(w, strings.Join(slices.Concat([]string{state}, fatal, minor), "\n"))
	}
}
