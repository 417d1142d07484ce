// Package worker runs package git in processes that the daemon can kill: a hung connection, a huge
// delta or a crash in go-git then costs one process. It knows nothing of what the calls mean.
package worker

import (
	"net/rpc"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/transport"
)

// Verb is the argument that makes the gitsnap binary a worker.
const Verb = "worker"

const (
	pluginName = "git"
	// maxIdleMemory ends a worker that a large fetch has swollen.
	maxIdleMemory = 32 << 20
)

var handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "GITSNAP_WORKER", MagicCookieValue: "git"}

// Request is a call of an Op.
type Request struct {
	Op    string
	Packs git.Packs
	Args  any
}

// Response is a call's value or its fault.
type Response struct {
	Value any
	Fault *fault.Error
	// Mended describes the damage that the call has repaired on its way.
	Mended []string
}

// Service is the worker's side of the calls. It takes one at a time.
type Service struct {
	packs  *git.Cache
	client *transport.Client
	// conn is open from List to hangUp.
	conn *transport.Conn
	// variables names those that were lent.
	variables []string
	// shrink gives back the memory of an idle worker.
	shrink *time.Timer
}

// Call is the one method of the RPC.
func (s *Service) Call(request Request, response *Response) error {
	objects, err := s.packs.Open(request.Packs)
	if err == nil {
		response.Value, err = handlers[request.Op](s, objects, request.Args)
	}
	response.Fault, response.Mended = s.client.Scrub(err), s.packs.TakeMended()
	return nil
}

// rest reports whether the worker can take another fetch.
func (s *Service) rest() bool {
	isClean := s.conn == nil || s.conn.HangUp()
	s.conn = nil
	s.client.ForgetSecrets()
	for _, name := range s.variables {
		_ = os.Unsetenv(name) // it fails for no name that could be set
	}
	s.variables = nil
	s.packs.Shrink()
	if s.shrink == nil {
		s.shrink = time.AfterFunc(time.Second, debug.FreeOSMemory)
	}
	s.shrink.Reset(time.Second)
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(memory)
	return isClean && memory[0].Value.Uint64() < maxIdleMemory
}

type gitPlugin struct{}

func (gitPlugin) Server(*plugin.MuxBroker) (any, error) {
	return &Service{packs: git.NewCache(), client: transport.NewClient()}, nil
}

func (gitPlugin) Client(_ *plugin.MuxBroker, client *rpc.Client) (any, error) { return client, nil }

// Serve is the main function of a worker process.
func Serve() {
	// A worker is started as /proc/self/exe, which ps would show as "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("gitsnap"), 0)
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{pluginName: gitPlugin{}},
		Logger:          hclog.NewNullLogger(),
	})
}

// AnswerAskpass reports whether a worker's ssh has started this process to ask for a passphrase, and if so answers.
func AnswerAskpass(args []string) bool { return transport.AnswerAskpass(args) }
