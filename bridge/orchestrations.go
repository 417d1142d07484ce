package bridge

// Orchestration names the one in whose process a call is made. It begins with the first call that names it.
type Orchestration struct {
	ID string `msgpack:"id"`
	// Fun is the runner's function, and JID its job if it has one.
	Fun string `msgpack:"fun"`
	JID string `msgpack:"jid"`
	// PID is the process with which it ends.
	PID int `msgpack:"pid"`
}

// Asker is what the arguments of any command that changes what is served may say, beside their own.
type Asker struct {
	// Orchestration has asked for it, and then goes on with the new commits.
	Orchestration *Orchestration `msgpack:"orchestration"`
	// Test and OncePerRun are the command's own. IsIncidental marks the update that Salt makes for each new file client.
	Test         bool `msgpack:"test"`
	OncePerRun   bool `msgpack:"once_per_run"`
	IsIncidental bool `msgpack:"incidental"`
}

// Step is a job that an orchestration is about to publish.
type Step struct {
	Orchestration Orchestration `msgpack:"orchestration"`
	Job           Job           `msgpack:"job"`
	// AfterUpdate says that the step before has had a minion run an update on the master.
	AfterUpdate bool `msgpack:"after_update,omitempty"`
}

// Orchestrating describes an orchestration or a batch that is in flight.
type Orchestrating struct {
	Fun     string `msgpack:"fun"`
	JID     string `msgpack:"jid,omitempty"`
	Started string `msgpack:"started"` // RFC 3339
	// Generation is that of the commits that its next step gets.
	Generation string `msgpack:"generation,omitempty"`
}
