package bridge

// Explain asks where a file comes from.
type Explain struct {
	Env  string `msgpack:"env"`
	Path string `msgpack:"path"`
	// Minion, if it is given, has its run in flight and its trials taken into account.
	Minion string `msgpack:"minion,omitempty"`
}

// Explanation sorts the remotes by their part in one file, each list in order of precedence.
type Explanation struct {
	// ServedBy is nil if no remote has the file, or if the environment is refused.
	ServedBy *Origin  `msgpack:"served_by"`
	Shadows  []Origin `msgpack:"shadows,omitempty"`
	// RefusedBy holds the remotes that make the request fail, and Others those that do not serve the file.
	RefusedBy []Origin `msgpack:"refused_by,omitempty"`
	Others    []Origin `msgpack:"others,omitempty"`
	// PinnedSince is set, in RFC 3339, if a pin holds the environment.
	PinnedSince string `msgpack:"pinned_since,omitempty"`
	// Trial is the minion's in the environment, and RunSince when its run in flight took these commits.
	Trial    *Trial `msgpack:"trial,omitempty"`
	RunSince string `msgpack:"run_since,omitempty"`
}

// Origin is one remote's part in a file.
type Origin struct {
	Remote string `msgpack:"remote"`
	Ref    string `msgpack:"ref,omitempty"`
	Commit string `msgpack:"commit,omitempty"`
	// File is the path in the repository.
	File   string `msgpack:"file,omitempty"`
	Reason string `msgpack:"reason,omitempty"`
	// Failing says why the remote may be behind its repository.
	Failing string `msgpack:"failing,omitempty"`
}

// Doctor holds the Salt options that only the checks need.
type Doctor struct {
	CacheDir         string `msgpack:"cachedir"`
	ExtensionModules string `msgpack:"extension_modules"`
	StateTop         string `msgpack:"state_top"`
	StateTopSaltenv  string `msgpack:"state_top_saltenv"`
	PillarCache      bool   `msgpack:"pillar_cache"`
	// OtherEnvs lists the environments of the other fileserver backends.
	OtherEnvs []string `msgpack:"other_envs"`
}

// Finding is one result of the doctor's checks.
type Finding struct {
	Level   string `msgpack:"level"`
	Check   string `msgpack:"check"`
	Problem string `msgpack:"problem"`
	// Items lists the files, refs or environments concerned.
	Items []string `msgpack:"items,omitempty"`
	Fix   string   `msgpack:"fix"`
}

// The values of Finding.Level.
const (
	LevelFault   = "fault"
	LevelWarning = "warning"
)
