package bridge

// Try serves a branch, a tag or a commit to some minions in the place of an environment.
type Try struct {
	Ref     string   `msgpack:"ref"`
	Env     string   `msgpack:"env"`
	Minions []string `msgpack:"minions"`
	// TTL is a duration such as 90m or 2d, or a number of seconds. It is four hours if it is empty.
	TTL string `msgpack:"ttl,omitempty"`
	// Names, if given, are the only remotes that take part.
	Names []string `msgpack:"names,omitempty"`
	Actor `msgpack:",inline"`
}

// Untry takes some minions, or with nil all, out of their trials in Env, or else in any environment.
type Untry struct {
	Env     string   `msgpack:"env,omitempty"`
	Minions []string `msgpack:"minions"`
	Actor   `msgpack:",inline"`
}

// Trial describes one. Its maps are keyed like a Report's, and have the remotes that take part.
type Trial struct {
	Env        string   `msgpack:"env"`
	Ref        string   `msgpack:"ref"`
	Minions    []string `msgpack:"minions"`
	Until      string   `msgpack:"until"` // RFC 3339
	Signed     `msgpack:",inline"`
	Fileserver map[string]TriedCommit `msgpack:"fileserver,omitempty"`
	Pillar     map[string]TriedCommit `msgpack:"pillar,omitempty"`
}

// TriedCommit is what one remote gives a trial.
type TriedCommit struct {
	Commit string `msgpack:"commit"`
	// Warning says why that is not the newest commit of the ref, and Error why the minions are refused.
	Warning string `msgpack:"warning,omitempty"`
	Error   string `msgpack:"error,omitempty"`
}
