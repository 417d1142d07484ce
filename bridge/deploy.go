package bridge

// Actor says who asks for a change of pins, and why. Both are free text.
type Actor struct {
	Who    string `msgpack:"who,omitempty"`
	Reason string `msgpack:"reason,omitempty"`
}

// PinArgs holds an environment at what it serves now, but for the remotes that have one of Commits.
type PinArgs struct {
	Env string `msgpack:"env"`
	// Commits holds ids or their prefixes. Names narrows down the remotes that are searched for them.
	Commits []string `msgpack:"commits"`
	Names   []string `msgpack:"names"`
	// Force takes a bad commit, and clears its mark.
	Force bool `msgpack:"force,omitempty"`
	Actor `msgpack:",inline"`
}

// Rollback pins an environment to what it served before its last update, or after update To, and marks what it leaves as bad.
type Rollback struct {
	Env string `msgpack:"env"`
	To  *int64 `msgpack:"to"`
	// Names, if given, are the only remotes that go back. The others go on as they were.
	Names []string `msgpack:"names,omitempty"`
	// Test changes nothing, and answers with the paths too.
	Test bool `msgpack:"test,omitempty"`
	// Force is as in PinArgs.
	Force bool `msgpack:"force,omitempty"`
	// Request is unique to one command, so that asking a new daemon again does not do it twice.
	Request string `msgpack:"request"`
	Actor   `msgpack:",inline"`
}

// Unpin fetches, and lets an environment follow its refs again unless one is at a bad commit.
type Unpin struct {
	Env string `msgpack:"env"`
	// Force clears the marks of those commits.
	Force bool `msgpack:"force,omitempty"`
	// Request is as in Rollback.
	Request string `msgpack:"request,omitempty"`
	Actor   `msgpack:",inline"`
}

// Signed says when a pin was set, by whom and why.
type Signed struct {
	Since string `msgpack:"since"` // RFC 3339
	Actor `msgpack:",inline"`
}

// The values of Pinned.By.
const (
	ByPin      = "pin"
	ByRollback = "rollback"
)

// Pinned describes one environment's pin. Its maps are keyed like a Report's.
type Pinned struct {
	Signed     `msgpack:",inline"`
	By         string                  `msgpack:"by"`
	Fileserver map[string]PinnedCommit `msgpack:"fileserver,omitempty"`
	Pillar     map[string]PinnedCommit `msgpack:"pillar,omitempty"`
	// NotHeld lists the remotes that were added to the config later, and serve their newest commits.
	NotHeld []string `msgpack:"not_held,omitempty"`
	// Followers lists the environments that borrow a rolled-back ref, and so went back too.
	Followers []string `msgpack:"followers,omitempty"`
	// AlsoPinned is a plain pin that was set after the rollback. An unpin lifts only that.
	AlsoPinned *Signed `msgpack:"also_pinned,omitempty"`
}

// PinnedCommit lacks a Commit or a Newest if the remote had, or now has, none for the environment.
type PinnedCommit struct {
	Commit string `msgpack:"commit,omitempty"`
	Newest string `msgpack:"newest,omitempty"`
	// Behind counts the commits that Newest has and Commit lacks.
	Behind int `msgpack:"behind"`
	// NewestIsBad says that an unpin would be refused.
	NewestIsBad bool `msgpack:"newest_is_bad,omitempty"`
}

// History asks for that of one environment, or else of all.
type History struct {
	Env string `msgpack:"env"`
}

// Timeline is what one remote has served, by environment and newest first.
type Timeline map[string][]Period

// Period has no Commit if nothing was served.
type Period struct {
	// Update is shared by the changes that came together, and is 0 for the first that was seen.
	Update  int64  `msgpack:"update"`
	Since   string `msgpack:"since"` // RFC 3339
	Ref     string `msgpack:"ref,omitempty"`
	Commit  string `msgpack:"commit,omitempty"`
	Refused bool   `msgpack:"refused,omitempty"`
	// Subject and Author are empty if the commit has left the cache.
	Subject string `msgpack:"subject,omitempty"`
	Author  string `msgpack:"author,omitempty"`
	// Bad says that a rollback has left the commit. Pinned is set on the newest period, if a pin or a lock holds it.
	Bad    bool `msgpack:"bad,omitempty"`
	Pinned bool `msgpack:"pinned,omitempty"`
}

// Purged is the result of OpPurgeHistory.
type Purged struct {
	// Dropped counts the commits that the history has forgotten.
	Dropped int `msgpack:"dropped"`
	// Held says what still keeps older commits in the cache.
	Held   []string `msgpack:"held,omitempty"`
	Errors []string `msgpack:"errors,omitempty"`
}

// Diff compares two environments or commits. Without New, it compares what
// the environment Old served one update earlier with what it serves now.
type Diff struct {
	Old string `msgpack:"old"`
	New string `msgpack:"new"`
	// Env gives two commits their root and mountpoint. The default is base.
	Env string `msgpack:"env"`
}

// Difference is one remote's part in a Diff, or in a change of pins. That has paths only if it is a test.
type Difference struct {
	Change     `msgpack:",inline"`
	OldSubject string   `msgpack:"old_subject,omitempty"`
	NewSubject string   `msgpack:"new_subject,omitempty"`
	Added      []string `msgpack:"added,omitempty"`
	Removed    []string `msgpack:"removed,omitempty"`
	Modified   []string `msgpack:"modified,omitempty"`
}
