package bridge_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/bridge"
)

type echo struct{}

func (echo) Handle(request bridge.Request) (any, error) {
	switch request.Op {
	case bridge.OpHello:
		return bridge.Identity{Version: "test"}, nil
	case bridge.OpFind:
		return bridge.Dispatch(request, func(args bridge.Find) (string, error) { return args.Path, nil })
	case bridge.OpPing:
		return nil, bridge.ErrHangUp
	}
	return nil, errors.New("refused")
}

func (echo) DrainLog(op string) []bridge.LogLine {
	return []bridge.LogLine{{Level: "INFO", Message: op}}
}

func TestAConversationAtAPathTooLongForASocket(t *testing.T) {
	socket := filepath.Join(t.TempDir(), strings.Repeat("d", 120), "socket")
	require.NoError(t, os.Mkdir(filepath.Dir(socket), 0o700))
	listener, err := bridge.Listen(socket)
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); assert.NoError(t, err) {
			assert.NoError(t, errors.Join(bridge.Serve(conn, echo{}), conn.Close()))
		}
	}()
	client, err := bridge.Dial(socket)
	require.NoError(t, err)
	defer client.Close()

	_, err = bridge.Call[string](client, bridge.OpFind, bridge.Find{})
	require.ErrorContains(t, err, `starts with "hello"`)
	_, err = bridge.Call[any](client, bridge.OpHello, bridge.Hello{Protocol: bridge.Protocol + 1})
	require.ErrorContains(t, err, "Restart the salt-master")
	identity, err := client.Hello()
	require.NoError(t, err)
	assert.Equal(t, "test", identity.Version)

	var logged []string
	client.OnLog = func(line bridge.LogLine) { logged = append(logged, line.Message) }
	_, err = bridge.Call[string](client, bridge.OpFind, "not a map")
	require.ErrorContains(t, err, "malformed find request")
	path, err := bridge.Call[string](client, bridge.OpFind, bridge.Find{Path: "\xff\x00"})
	require.NoError(t, err)
	assert.Equal(t, "\xff\x00", path)
	assert.Equal(t, []string{"find", "find"}, logged)

	_, err = bridge.Call[any](client, bridge.OpPing, nil)
	assert.ErrorIs(t, err, io.EOF)
}

type pipe struct {
	io.Reader
	io.Writer
}

func TestAnOversizedRequestIsRefusedUnread(t *testing.T) {
	err := bridge.Serve(pipe{strings.NewReader("GET / HTTP/1.1"), io.Discard}, echo{})
	assert.ErrorContains(t, err, "over the limit")
}

// FuzzServe holds that whatever a client sends, it gets only whole, well-formed replies.
func FuzzServe(f *testing.F) {
	frame := func(op string, args any) []byte {
		body, err := msgpack.Marshal(map[string]any{"op": op, "args": args})
		require.NoError(f, err)
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	}
	hello := frame(bridge.OpHello, bridge.Hello{Protocol: bridge.Protocol})
	for _, next := range [][]byte{frame(bridge.OpFind, bridge.Find{}), frame("x", nil), {0, 0, 0, 0}, {0, 0, 0, 1, 0xc1}, hello[:7]} {
		f.Add(append(bytes.Clone(hello), next...))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var output bytes.Buffer
		_ = bridge.Serve(pipe{bytes.NewReader(input), &output}, echo{})
		for output.Len() > 0 {
			size := binary.BigEndian.Uint32(output.Next(4))
			require.NoError(t, msgpack.Unmarshal(output.Next(int(size)), &bridge.Reply[any]{}))
		}
	})
}

func TestARequestThatWouldExhaustTheDecoderIsRefused(t *testing.T) {
	for _, args := range []string{strings.Repeat("\x91", 16<<20-20) + "\x00", "\xdd\xff\xff\xff\xff", "\xdf\xff\xff\xff\xff"} {
		body := "\x81\xa4args" + args
		input := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
		assert.ErrorContains(t, bridge.Serve(pipe{bytes.NewReader(input), io.Discard}, echo{}), "decode message")
	}
}

func FuzzParseRepeat(f *testing.F) {
	f.Add(int64(3), int64(-1), "web1 .\n")
	f.Add(int64(0), int64(1700), "")
	f.Fuzz(func(t *testing.T, number, offset int64, minion string) {
		line := fmt.Sprintf("%d 5 %d 7 %x .\n", number, offset, minion)
		repeat, isWhole := bridge.ParseRepeat(line)
		require.True(t, isWhole)
		require.Equal(t, bridge.Repeat{Number: number, At: 5, Offset: offset, Clock: 7, Minion: minion}, repeat)
		for end := range len(line) - 1 {
			_, isWhole := bridge.ParseRepeat(line[:end] + "\n")
			require.False(t, isWhole, line[:end])
		}
	})
}
