package worker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

const causeSilent = "the server was silent"

// gatherer fetches parts of one origin, by one route after another until it has them all.
type gatherer struct {
	PartsRequest
	router  config.Router
	git     gitPairs
	secrets *secretSet
	cache   *packCache
	result  Gathered
	// pending holds the parts that have not arrived.
	pending []Part
}

func gather(request PartsRequest, f *fetcher, cache *packCache) (Gathered, error) {
	g := &gatherer{
		PartsRequest: request, secrets: &f.secrets, cache: cache, pending: slices.Clone(request.Parts),
		result: Gathered{Files: map[string]store.ID{}, Failed: map[Part]Failure{}},
	}
	g.secrets.addAll(request.Source.Secrets)
	reached, _, err := applyGitConfig(request.Source, &f.gitConfig)
	if err == nil {
		g.git, err = f.gitConfig.list()
	}
	if err != nil {
		return Gathered{}, err
	}
	g.router = config.Router{Entry: request.Source, Reached: reached, Rewrite: g.git.rewrite}
	if request.Parts[0].IsLFS {
		err = g.files(request.Parts[0].Origin)
	} else {
		err = g.commits(request.Parts[0].Origin)
	}
	return g.result, err
}

// byRoutes calls try until nothing is pending. What try returns is the failure of all that it has neither fetched nor failed.
func (g *gatherer) byRoutes(url string, routes []config.Source, try func(config.Source, map[Part]error) error) error {
	for _, route := range routes {
		if len(g.pending) == 0 {
			break
		}
		g.secrets.addAll(route.Secrets)
		faults := map[Part]error{}
		err := try(route, faults)
		if isSystemError(err) || HasReason(err, Damaged) {
			return err
		}
		for _, part := range g.pending {
			if faults[part] == nil {
				faults[part] = err
			}
			g.fail(part, g.explain(faults[part], url, route))
		}
	}
	return nil
}

func (g *gatherer) explain(err error, url string, route config.Source) Failure {
	if flaw, isFlaw := errors.AsType[*snapshot.Flaw](err); isFlaw {
		err = &Failure{TooLarge, flaw.Cause, FixForFlaw(flaw)}
	}
	failure := *g.secrets.scrub(AsFailure(explain(err)))
	if route.URL != url {
		failure.Cause += " at " + route.URL
	}
	written, _ := route.At(url)
	if address := written.Address; address.Transport != giturl.HTTP && route.Address.Transport == giturl.HTTP &&
		g.router.TrustIn(route.URL) == config.Anonymous {
		failure.Fix = fmt.Sprintf("To use %s there, add %s to credential_hosts.", address.Transport, address.HostAndPort())
	}
	return failure
}

// FixForFlaw is the fix for a download that was broken off.
func FixForFlaw(flaw *snapshot.Flaw) string {
	if flaw.Option == "" {
		return "Take that out of the repository."
	}
	return fmt.Sprintf("Take that out of the repository, or raise gitsnap_%s.", flaw.Option)
}

// fail keeps the first route's fix, and any reason to wait long.
func (g *gatherer) fail(part Part, failure Failure) {
	if first, hasFailed := g.result.Failed[part]; hasFailed {
		if failure.Reason != Rejected && failure.Reason != TooLarge {
			failure.Reason = first.Reason
		}
		failure.Cause, failure.Fix = first.Cause+"; by the next route, "+failure.Cause, first.Fix
	}
	g.result.Failed[part] = failure
}

func (g *gatherer) arrived(part Part) {
	delete(g.result.Failed, part)
	g.pending = slices.DeleteFunc(slices.Clone(g.pending), func(other Part) bool { return other == part })
}

func (g *gatherer) silence() error {
	return &Failure{Transient, fmt.Sprintf("%s for %v", causeSilent, g.Patience), fixNetwork}
}

// patiently gives up on a call that cannot be cancelled. It runs on until the worker is killed.
func patiently[T any](g *gatherer, act func() (T, error)) (value T, err error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := act()
		done <- outcome{value, err}
	}()
	select {
	case result := <-done:
		return result.value, result.err
	case <-time.After(g.Patience):
		return value, g.silence()
	}
}
