package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/remotes"
	"gitsnap/internal/store"
)

// Lock is Salt's fileserver.lock: a pin on all refs of some entries of the fileserver. Fetches
// go on, so that pillar from the same repository and the remote's health stay current.
func (d *Deployer) Lock(args bridge.Lock) (bridge.Locks, error) {
	answer := bridge.Locks{Done: []string{}, Errors: []string{}}
	signed, err := pin.Sign(args.Actor)
	if err = cmp.Or(d.remotes.Config.FileserverErr, err); err != nil {
		return answer, err
	}
	locks := map[string]pin.Pin{}
	for _, s := range d.current().Remotes {
		switch _, isLocked := s.Lock(); {
		case isLocked || !matches(s.Remote, args.Pattern):
		case s.Repo.Refs == nil:
			answer.Errors = append(answer.Errors, bridge.ErrorText(s.Repo.Unavailable()))
		default:
			lock := d.newLock(s.Remote, s.Manifest, s.Mirror.Lineage(), s.Policy)
			lock.Since, lock.Who, lock.Reason = signed.Since, signed.Who, signed.Reason
			locks[s.ID] = lock
		}
	}
	if _, err := d.Pins.Change(func(set *pin.Set) { maps.Copy(set.Locks, locks) }); err != nil {
		return answer, err
	}
	answer.Done = d.announceLocks(locks, "Set", "locked", signed)
	return answer, nil
}

// Unlock also clears the locks of remotes that the config has lost, if the pattern matches their URLs.
func (d *Deployer) Unlock(args bridge.Lock) (bridge.Locks, error) {
	answer, cleared := bridge.Locks{Done: []string{}, Errors: []string{}}, map[string]pin.Pin{}
	signed, err := pin.Sign(args.Actor)
	if err = cmp.Or(d.remotes.Config.FileserverErr, err); err != nil {
		return answer, err
	}
	_, err = d.Pins.Change(func(set *pin.Set) {
		clear(cleared)
		for id, lock := range set.Locks {
			isOfMatch := func(r *remotes.Remote) bool { return r.Source.URL == lock.URL && matches(r, args.Pattern) }
			if args.Pattern == "" || config.Glob(args.Pattern)(lock.URL) || slices.ContainsFunc(d.remotes.All, isOfMatch) {
				cleared[id] = lock
				delete(set.Locks, id)
			}
		}
	})
	if err == nil {
		answer.Done = d.announceLocks(cleared, "Removed", "unlocked", signed)
	}
	return answer, err
}

func matches(r *remotes.Remote, pattern string) bool {
	return r.File != nil && (pattern == "" || config.Glob(pattern)(r.Source.URL) || r.Answers(pattern))
}

// announceLocks returns a message for each URL, in the words of Salt's own.
func (d *Deployer) announceLocks(locks map[string]pin.Pin, verb, tag string, signed pin.Pin) []string {
	urls, messages := map[string]bool{}, []string{}
	for _, lock := range locks {
		urls[lock.URL] = true
	}
	for _, url := range slices.Sorted(maps.Keys(urls)) {
		message := fmt.Sprintf("%s update lock for gitsnap remote '%s'", verb, url)
		messages = append(messages, message)
		d.Log.Warn(message + signed.ByWhom())
		d.Announce(tag, signed.InEvent(map[string]any{"url": url}))
	}
	if len(locks) > 0 {
		d.changed()
	}
	return messages
}

func (d *Deployer) newLock(r *remotes.Remote, manifest *store.Manifest, lineage string, policy config.Policy) pin.Pin {
	lock := pin.Pin{URL: r.Source.URL, Head: manifest.Head, Serving: map[string]history.Served{}, Others: d.remotes.IDs()}
	for name, ref := range manifest.Served(policy, r.KeptRefs) {
		lock.Serving[name] = history.Served{Refused: true}
		if !ref.Commit.IsZero() {
			lock.Serving[name] = history.Served{Ref: store.ShortName(name), Tip: ref.Tip(), Store: lineage, Policy: policy}
		}
	}
	return lock
}
