package bridge

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
)

// ErrHangUp from a Handler closes the connection without a reply.
// Clients take that as the sign to start a new daemon and ask again.
var ErrHangUp = errors.New("the daemon is stopping")

// Handler answers the requests of one connection.
type Handler interface {
	Handle(Request) (any, error)
	// DrainLog returns the lines to send along with the reply to op.
	DrainLog(op string) []LogLine
}

// Serve answers requests on conn until either side hangs up.
func Serve(conn io.ReadWriter, handler Handler) error {
	reader := bufio.NewReader(conn)
	greeted := false
	for {
		var request Request
		if err := readFrame(reader, &request, maxRequestSize); err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		var result any
		var err error
		if !greeted {
			err = checkHello(request)
			greeted = err == nil
		}
		if greeted {
			result, err = handler.Handle(request)
		}
		if errors.Is(err, ErrHangUp) {
			return nil
		}
		reply := Reply[any]{Result: result, Log: handler.DrainLog(request.Op)}
		if err != nil {
			reply.Result, reply.Error = nil, err.Error()
		}
		if err := writeFrame(conn, reply, maxReplySize); err != nil {
			return err
		}
	}
}

func checkHello(request Request) error {
	if request.Op != OpHello {
		return fmt.Errorf("a connection starts with %q, not %q", OpHello, request.Op)
	}
	_, err := Dispatch(request, func(hello Hello) (any, error) {
		if hello.Protocol < 1 || hello.Protocol > Protocol {
			return nil, fmt.Errorf("the client speaks protocol %d and the gitsnap daemon at most %d. "+
				"Restart the salt-master so that both come from one install", hello.Protocol, Protocol)
		}
		return hello, nil
	})
	return err
}

// Dispatch decodes the request's arguments and calls handle with them.
func Dispatch[Args, Result any](request Request, handle func(Args) (Result, error)) (any, error) {
	var args Args
	if err := msgpack.Unmarshal(request.Args, &args); err != nil {
		return nil, fmt.Errorf("malformed %s request: %w", request.Op, err)
	}
	return handle(args)
}
