package bridge

// Ticket lets a client give an answer to Find again without asking, for the same Env and Path: to any
// Reader whose Caller is empty or of StepFiles. Each time, it must append a Repeat to Log, and then see that Log
// is neither deleted nor free of the daemon's flock. If it is, all tickets of that Log are void.
type Ticket struct {
	Log    string `msgpack:"log"`
	Number int    `msgpack:"number"`
	// Whole says that Content is all of the file. The ticket then covers its only chunk and its end, and else just its hash.
	Whole   bool   `msgpack:"whole"`
	Content []byte `msgpack:"content"`
}

// Repeat tells of a Find that a client has answered from a Ticket. It is
// written at once as a newline, the base64 of a msgpack array, and a newline.
type Repeat struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by msgpack
	Number   int
	// At is in Unix nanoseconds.
	At     int64
	Reader string
	Offset *int64
	// Minion and Clock are those of the Caller.
	Minion string
	Clock  int64
}
