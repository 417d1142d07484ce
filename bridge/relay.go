package bridge

// Question is the function that a minion is asked for its running jobs with.
const Question = "saltutil.running"

// Batch is what the relay has seen since its last call, in order.
type Batch struct {
	Heard []Heard `msgpack:"heard"`
}

// Heard is an event that the relay saw on Salt's event bus.
type Heard struct {
	Kind string `msgpack:"kind"`
	// Minions is for HeardPublished, and Minion for the others.
	Minions []string `msgpack:"minions"`
	Minion  string   `msgpack:"minion"`
	// At is when the master fired the event, in Unix seconds.
	At  float64 `msgpack:"at"`
	Job Job     `msgpack:"job"`
	// TurnedAway marks the return of a state job that did nothing because another was running.
	TurnedAway bool `msgpack:"turned_away"`
	// Running is the answer to the Question.
	Running []Job `msgpack:"running"`
	// Barrier is a Work.Barrier that has come back on the bus.
	Barrier int64 `msgpack:"barrier"`
}

// The values of Heard.Kind.
const (
	HeardPublished = "published"
	HeardReturned  = "returned"
	HeardRunning   = "running"
	HeardCompiled  = "compiled"
	HeardBarrier   = "barrier"
	// HeardRestarted is about a Minion or, without one, about the relay itself.
	HeardRestarted = "restarted"
)

// Job is a job of Salt's. It never holds arguments, which may be secret.
type Job struct {
	JID string `msgpack:"jid"`
	// Funs has one function, or several for a compound job.
	Funs []string `msgpack:"funs"`
	// NamesEnv says that the arguments name a saltenv.
	NamesEnv bool `msgpack:"names_env"`
	// SyncsFirst says that they have sync_mods.
	SyncsFirst bool `msgpack:"syncs_first"`
	// Local is set for salt-call and scheduled jobs, whose JID is by the minion's clock.
	Local      bool `msgpack:"local"`
	IsSaltCall bool `msgpack:"salt_call"`
}

// Watch asks for Work.
type Watch struct {
	// IsNew is set in a relay's first call.
	IsNew bool `msgpack:"new"`
	// CannotAsk says that the master does not let the relay publish the Question.
	CannotAsk bool `msgpack:"cannot_ask"`
	// Salt holds the master's options with which commands look at its other backends and its modules.
	Salt map[string]any `msgpack:"salt,omitempty"`
}

// Work is what the daemon wants of the relay.
type Work struct {
	// Barrier, unless it is 0, is to be sent through the bus. Once it is back, all earlier events are known.
	Barrier int64   `msgpack:"barrier"`
	Events  []Event `msgpack:"events,omitempty"`
	// Ask lists the minions to which the Question is to be published.
	Ask []string `msgpack:"ask,omitempty"`
	// AutoSync says that the relay is to ask for Modules too.
	AutoSync bool `msgpack:"auto_sync,omitempty"`
}

// Event is to be fired as salt/gitsnap/<Tag>.
type Event struct {
	Tag  string         `msgpack:"tag"`
	Data map[string]any `msgpack:"data"`
}

// Run is a minion's state run.
type Run struct {
	// JID and Fun are empty while the master does not know the job.
	JID     string  `msgpack:"jid,omitempty"`
	Fun     string  `msgpack:"fun,omitempty"`
	Started string  `msgpack:"started"` // RFC 3339
	Commits Commits `msgpack:"commits"`
}

// Commits is keyed by "fileserver" or "pillar", then by remote, and then as Status.Commits is.
type Commits map[string]map[string]map[string]string

// Synced tells what the master's extension modules were last synced to.
type Synced struct {
	// Types holds the fingerprint of each type that was synced.
	Types map[string]string `msgpack:"types"`
	// Error says why the last sync failed, if it did.
	Error string `msgpack:"error"`
}

// Modules is what the master is to sync.
type Modules struct {
	Envs []string `msgpack:"envs,omitempty"`
	// Types holds the fingerprint of each type that is out of date.
	Types map[string]string `msgpack:"types"`
}
