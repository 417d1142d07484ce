package transport

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

// script is a server that gives one answer to everything.
type script struct{ greeting, answer string }

func (s script) open(string) (io.Reader, error) { return strings.NewReader(s.greeting), nil }
func (s script) ask(string) (io.Reader, error)  { return strings.NewReader(s.answer), nil }
func (script) explain(err error) error          { return err }
func (script) hangUp() bool                     { return true }

// FuzzAnswers holds that nothing a server says crashes a worker, and that no listing counts without its end.
func FuzzAnswers(f *testing.F) {
	id := strings.Repeat("1", 40)
	greeting := packet("version 2") + packet("ls-refs=unborn") + packet("fetch=shallow") + flush
	f.Add(greeting, packet("unborn HEAD symref-target:refs/heads/a")+packet(id+" refs/heads/b")+flush)
	f.Add(greeting, packet(id+" refs/heads/b"))
	f.Add(greeting, packet("shallow-info")+delimiter+packet("packfile")+packet("\x01PACK")+flush)
	f.Add(greeting, "00020004"+packet("ERR no"))
	f.Add(packet("# service=git-upload-pack")+flush+packet("version 1")+packet(id+" HEAD\x00side-band")+flush, packet("NAK"))
	f.Fuzz(func(t *testing.T, greeting, answer string) {
		c := &Conn{Limits: config.Limits{Refs: 10}, session: script{greeting, answer}}
		if c.greet("") != nil {
			return
		}
		if _, err := c.Refs(); err == nil {
			if _, isVersion2 := c.protocol.(version2); isVersion2 {
				require.Contains(t, answer, flush)
			}
		}
		if pack, err := c.Pack(Want{IDs: []store.ID{{1}}, Depth: 1}); err == nil {
			_, _ = io.Copy(io.Discard, pack)
		}
	})
}
