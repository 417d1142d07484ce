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

// ErrNotYet is no refusal. The client is to have the minion send its request again.
var ErrNotYet = errors.New("not yet")

// Handler answers the requests of one connection.
type Handler interface {
	Handle(Request) (any, error)
	// DrainLog returns the lines to send along with the reply to op.
	DrainLog(op string) []LogLine
}

// Limiter is a Handler that lowers the limits on the size of requests and replies.
type Limiter interface {
	MaxMessageSize() int
}

// Serve answers requests on conn until either side hangs up. A message that is too large is answered with an error.
func Serve(conn io.ReadWriter, handler Handler) error {
	s := &server{reader: bufio.NewReader(conn), writer: conn, handler: handler}
	for {
		if err := s.answerNext(); errors.Is(err, io.EOF) || errors.Is(err, ErrHangUp) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

type server struct {
	reader  io.Reader
	writer  io.Writer
	handler Handler
	greeted bool
}

func (s *server) answerNext() error {
	limit := maxReplySize
	if limiter, isLimiter := s.handler.(Limiter); isLimiter {
		limit = min(limit, limiter.MaxMessageSize())
	}
	body, err := readFrame(s.reader, min(limit, maxRequestSize))
	if excess, isTooLarge := errors.AsType[*tooLargeError](err); isTooLarge && s.greeted {
		// The client reads no reply until it has sent it all.
		if _, err := io.CopyN(io.Discard, s.reader, int64(excess.size)); err != nil {
			return err
		}
		return writeFrame(s.writer, Reply[any]{Error: "the request is refused: " + excess.Error()}, limit)
	}
	if err != nil {
		return err
	}
	var request Request
	if err = checkShape(body); err == nil {
		err = msgpack.Unmarshal(body, &request)
	}
	if err != nil {
		return errors.New("decode message: " + err.Error()) // not wrapped: its EOF is no client that has left
	}

	reply := Reply[any]{}
	if reply.Result, err = s.handle(request); errors.Is(err, ErrHangUp) {
		return err
	} else if err != nil {
		reply.Result, reply.Error = nil, err.Error()
	}
	reply.Log = s.handler.DrainLog(request.Op)
	err = writeFrame(s.writer, reply, limit)
	if excess, isTooLarge := errors.AsType[*tooLargeError](err); isTooLarge {
		reply.Result, reply.Error = nil, "the answer is refused: "+excess.Error()+". Raise gitsnap_max_message_size"
		return writeFrame(s.writer, reply, maxReplySize)
	}
	return err
}

func (s *server) handle(request Request) (any, error) {
	if !s.greeted {
		if err := checkHello(request); err != nil {
			return nil, err
		}
		s.greeted = true
	}
	return s.handler.Handle(request)
}

func checkHello(request Request) error {
	if request.Op != OpHello {
		return fmt.Errorf("a connection starts with %q, not %q", OpHello, request.Op)
	}
	_, err := Dispatch(request, func(hello Hello) (any, error) {
		if hello.Protocol != Protocol {
			return nil, fmt.Errorf("the client speaks protocol %d and the gitsnap daemon %d. "+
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
