package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"gitsnap/bridge"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/view"
)

// maxReason keeps a line of the log and an event short.
const maxReason = 500

// Moves is the answer to a change of pins.
type Moves = bridge.Report[bridge.Difference]

// change is one command on the pin of one environment.
type change struct {
	*Deployer
	env string
	// signed has who, when and why.
	signed pin.Pin
	force  bool
	// before is what is served, and next the pins that the command is working out.
	before   *Revision
	next     *pin.Set
	warnings []string
}

func (d *Deployer) newChange(env string, actor bridge.Actor, force bool) (*change, error) {
	signed, err := sign(actor)
	// The pin of a faulty config would hold only one half.
	if faults := NewReport[bridge.Change](d.Config, BothHalves).Errors; len(faults) > 0 {
		err = errors.New(strings.Join(faults, "; "))
	}
	c := &change{Deployer: d, env: env, signed: signed, force: force, before: d.Current()}
	// Without gitfs_remotes, the environments may be another backend's.
	if err == nil && !d.isKnownEnv(c.before, env) && (env == "" || len(d.Config.Fileserver.Remotes) > 0) {
		err = errNoEnv(env)
	}
	return c, err
}

// run has plan edit next, again if the pins change meanwhile. It returns once every process serves the change.
func (c *change) run(plan func() error, isTest bool) (Moves, error) {
	for ; ; c.before = c.Current() {
		c.next, c.warnings = c.before.Pins.Clone(), nil
		if err := plan(); err != nil {
			return Moves{}, err
		}
		if isTest || c.next.Equal(c.before.Pins) {
			return c.report(c.Preview(c.next), isTest), nil
		}
		switch err := c.Pins.Swap(c.before.Pins, c.next); {
		case err == nil:
			c.announce()
			c.Changed()
			return c.report(c.Current(), false), nil
		case !errors.Is(err, pin.ErrOutdated):
			return Moves{}, fmt.Errorf("nothing has changed: %w", err)
		}
	}
}

// newRefusal says why the next pins would fail requests that are now served.
func (c *change) newRefusal() error {
	after := c.Preview(c.next)
	for i := range c.Remotes {
		if err := after.Entries[i].Refusal(c.env); err != nil && c.before.Entries[i].Refusal(c.env) == nil {
			return err
		}
	}
	return nil
}

func (c *change) report(after *Revision, isTest bool) Moves {
	report := NewReport[bridge.Difference](c.Config, BothHalves)
	for i, remote := range c.Remotes {
		old, _ := c.before.Entries[i].Served(c.env)
		next, _ := after.Entries[i].Served(c.env)
		err := after.Entries[i].Refusal(c.env)
		if commitOf(old, nil) != commitOf(next, nil) {
			difference, diffErr := remote.difference(old, next, isTest)
			Add(&report, remote, difference)
			err = cmp.Or(err, diffErr)
		}
		if err != nil {
			report.Errors = append(report.Errors, bridge.ErrorText(err))
		}
	}
	report.Generation, report.Pins, report.Test = c.ID(after), c.Pinned(after), isTest
	if isTest {
		if followers := report.Pins[c.env].Followers; len(followers) > 0 {
			c.warn("these environments borrow a ref of %q, and would go back too: %s", c.env, some(followers))
		}
		report.Generation, report.Pins = "", c.Pinned(c.before)
	}
	report.Warnings = bridge.AllPrintable(append(c.warnings, c.stillBad(after)...))
	return report
}

// stillBad warns of other environments that go on serving a commit which this change has marked.
func (c *change) stillBad(after *Revision) (warnings []string) {
	for _, commit := range c.next.Bad[c.env] {
		if slices.Contains(c.before.Pins.AllBad()[c.env], commit) {
			continue
		}
		envs := slices.DeleteFunc(slices.Clone(after.Envs()), func(env string) bool {
			return !slices.ContainsFunc(after.Entries, func(entry view.Entry) bool { return commitOf(entry.Served(env)) == commit })
		})
		if len(envs) > 0 {
			warnings = append(warnings, fmt.Sprintf("commit %s is still served to %s. Roll back each of those too, if it harms them", commit.Short(), some(envs)))
		}
	}
	return warnings
}

func (c *change) announce() {
	old, wasPinned := c.before.Pins.All()[c.env]
	held, isPinned := c.next.Envs[c.env]
	switch {
	case isPinned && old.Above != nil && held.Above == nil && old.Since.Equal(held.Since) && held.IsRollback && maps.Equal(old.Serving, held.Serving):
		c.Log.Warn(fmt.Sprintf("environment %q has lost a pin%s, and stays rolled back", c.env, byWhom(c.signed)))
	case isPinned && !reflect.DeepEqual(old, held):
		by := byOf(held.Top())
		c.Log.Warn(fmt.Sprintf("environment %q is pinned by a %s%s, and gets no new commits%s until salt-run gitsnap.unpin",
			c.env, by, byWhom(c.signed), c.ofWhich(held.Top())))
		c.Announce("pinned", eventOf(c.signed, map[string]any{"saltenv": c.env, "by": by}))
	case wasPinned && !isPinned:
		c.Log.Warn(fmt.Sprintf("environment %q is no longer pinned%s", c.env, byWhom(c.signed)))
		c.Announce("unpinned", eventOf(c.signed, map[string]any{"saltenv": c.env}))
	}
	before, after := c.before.Pins.AllBad()[c.env], c.next.Bad[c.env]
	for _, commit := range before {
		if !slices.Contains(after, commit) {
			c.Log.Warn(fmt.Sprintf("commit %s is no longer bad for environment %q%s", commit, c.env, byWhom(c.signed)))
		}
	}
	for _, commit := range after {
		if !slices.Contains(before, commit) {
			c.Log.Warn(fmt.Sprintf("commit %s is marked bad for environment %q%s", commit, c.env, byWhom(c.signed)))
		}
	}
}

// ofWhich names the remotes of a pin that does not hold all.
func (c *change) ofWhich(held pin.Pin) string {
	var labels []string
	for _, remote := range c.Remotes {
		if _, isHeld := held.Serving[remote.ID]; isHeld {
			labels = append(labels, remote.Label)
		}
	}
	if len(labels) == len(c.Remotes) {
		return ""
	}
	return " of " + some(labels)
}

// sign returns a pin that has only who, when and why.
func sign(actor bridge.Actor) (pin.Pin, error) {
	signed := pin.Pin{
		Since: time.Now().UTC().Truncate(time.Second),
		Who:   bridge.Printable(fmt.Sprintf("%.100s", actor.Who)), Reason: bridge.Printable(strings.Join(strings.Fields(actor.Reason), " ")),
	}
	if utf8.RuneCountInString(signed.Reason) > maxReason {
		return signed, fmt.Errorf("the reason has more than %d characters. Give a shorter one", maxReason)
	}
	return signed, nil
}

func signedOf(held pin.Pin) bridge.Signed {
	return bridge.Signed{Since: held.Since.Format(time.RFC3339), Actor: bridge.Actor{Who: held.Who, Reason: held.Reason}}
}

func byOf(held pin.Pin) string {
	if held.IsRollback {
		return bridge.ByRollback
	}
	return bridge.ByPin
}

// byWhom is for the middle or the end of a sentence.
func byWhom(held pin.Pin) string {
	who := cmp.Or(held.Who, "unknown")
	switch {
	case held.Reason != "":
		return fmt.Sprintf(" (%s: %q)", who, held.Reason)
	case held.Who != "":
		return fmt.Sprintf(" (%s)", who)
	}
	return ""
}

func eventOf(held pin.Pin, data map[string]any) map[string]any {
	data["since"], data["who"], data["reason"] = held.Since.Format(time.RFC3339), held.Who, held.Reason
	return data
}

// some lists the first names, since a fallback may lend a ref to thousands of environments.
func some(names []string) string {
	const shown = 10
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
