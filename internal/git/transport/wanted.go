package transport

import (
	"cmp"
	"fmt"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/giturl"
)

// Wanted is the commits or the LFS files to get from one URL, by one route after another until all are here.
type Wanted[K comparable] struct {
	*Router
	// Pending holds those that have not arrived, and Failed says why.
	Pending []K
	Failed  map[K]fault.Error
}

// NewWanted starts with all of keys pending.
func NewWanted[K comparable](router *Router, keys []K) *Wanted[K] {
	return &Wanted[K]{router, keys, map[K]fault.Error{}}
}

// Arrived may be called while ranging over Pending.
func (w *Wanted[K]) Arrived(key K) {
	delete(w.Failed, key)
	w.Pending = slices.DeleteFunc(slices.Clone(w.Pending), func(other K) bool { return other == key })
}

// Forbid fails all, since their URL has no route.
func (w *Wanted[K]) Forbid(err error) {
	for _, key := range w.Pending {
		w.Failed[key] = *fault.New(fault.Transient, "its URL is not allowed: "+err.Error(), "Give it a URL on a server, and push.")
	}
}

// ByRoutes calls try until nothing is pending. What try returns is the fault of all that it has
// neither fetched nor given a fault of its own. The error is about the master, and never a server.
func (w *Wanted[K]) ByRoutes(url string, routes []config.Source, try func(route config.Source, faults map[K]error) error) error {
	for _, route := range routes {
		if len(w.Pending) == 0 {
			break
		}
		w.secrets.addAll(route.Secrets)
		faults := map[K]error{}
		err := try(route, faults)
		if fault.IsOfMachine(err) || fault.Is(err, fault.Damaged) {
			return err
		}
		for _, key := range w.Pending {
			w.fail(key, w.explain(cmp.Or(faults[key], err), url, route))
		}
	}
	return nil
}

// fail keeps the first route's fix, and any reason to wait long.
func (w *Wanted[K]) fail(key K, next fault.Error) {
	first, hasFailed := w.Failed[key]
	if !hasFailed {
		w.Failed[key] = next
		return
	}
	if next.Reason == fault.Rejected || next.Reason == fault.TooLarge {
		first.Reason = next.Reason
	}
	first.Pause = max(first.Pause, next.Pause)
	first.Cause += "; by the next route, " + next.Cause
	w.Failed[key] = first
}

func (r *Router) explain(err error, url string, route config.Source) fault.Error {
	explained := *r.secrets.scrub(fault.Of(Explain(err)))
	if explained.Reason == fault.BadCommit {
		explained.Reason, explained.Fix = fault.TooLarge, explained.FixOrRemoval()
	}
	if route.URL != url {
		explained.Cause += " at " + route.URL
	}
	written, _ := route.At(url)
	if address := written.Address; address.Transport != giturl.HTTP && route.Address.Transport == giturl.HTTP &&
		r.AccessOf(route.URL) == config.Anonymous {
		explained.Fix = fmt.Sprintf("To use %s there, add %s to credential_hosts.", address.Transport, address.HostAndPort())
	}
	return explained
}
