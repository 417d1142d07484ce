package bridge

// Pin holds an environment at what it serves now, but for the remotes that have one of Commits.
type Pin struct {
	Env string `msgpack:"env"`
	// Commits holds ids or their prefixes. Names narrows down the remotes that are searched for them.
	Commits []string `msgpack:"commits"`
	Names   []string `msgpack:"names"`
}

// Rollback pins an environment to what it served before its last update, or after update To.
type Rollback struct {
	Env string `msgpack:"env"`
	To  *int64 `msgpack:"to"`
	// Request is unique to one command, so that asking a new daemon again does not go back twice.
	Request string `msgpack:"request"`
}

// Unpin lets an environment follow its refs again.
type Unpin struct {
	Env string `msgpack:"env"`
}

// Pinned describes one environment's pin. Its maps are keyed like a Report's.
type Pinned struct {
	Since string `msgpack:"since"` // RFC 3339
	// By is "pin" or "rollback".
	By         string                  `msgpack:"by"`
	Fileserver map[string]PinnedCommit `msgpack:"fileserver,omitempty"`
	Pillar     map[string]PinnedCommit `msgpack:"pillar,omitempty"`
	// NotHeld lists the remotes that were added to the config later, and serve their newest commits.
	NotHeld []string `msgpack:"not_held,omitempty"`
}

// PinnedCommit lacks a Commit or a Newest if the remote had, or now has, none for the environment.
type PinnedCommit struct {
	Commit string `msgpack:"commit,omitempty"`
	Newest string `msgpack:"newest,omitempty"`
	// Behind counts the commits that Newest has and Commit lacks.
	Behind int `msgpack:"behind"`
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

// Difference is one remote's part in a Diff.
type Difference struct {
	Change   `msgpack:",inline"`
	Added    []string `msgpack:"added,omitempty"`
	Removed  []string `msgpack:"removed,omitempty"`
	Modified []string `msgpack:"modified,omitempty"`
}
