package bridge

import (
	"bufio"
	"fmt"
	"net"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// Client is one connection to a daemon. It is not safe for concurrent use.
type Client struct {
	// OnLog, if set, receives the log lines that come with replies.
	OnLog func(LogLine)

	conn   *net.UnixConn
	reader *bufio.Reader
}

// RefusedError is a daemon's answer that it cannot do what was asked.
type RefusedError struct{ Message string }

func (e *RefusedError) Error() string { return e.Message }

// Dial connects to the daemon at socket. Call Hello next.
func Dial(socket string) (*Client, error) {
	conn, err := viaShortPath(socket, func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, reader: bufio.NewReader(conn)}, nil
}

// Hello agrees on the protocol and learns who is answering.
func (c *Client) Hello() (Identity, error) {
	return Call[Identity](c, OpHello, Hello{Protocol: Protocol})
}

// Peer returns the process at the other end, even if it does not answer.
func (c *Client) Peer() (Peer, error) { return PeerOf(c.conn) }

// SetDeadline bounds all later calls.
func (c *Client) SetDeadline(deadline time.Time) error { return c.conn.SetDeadline(deadline) }

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Call sends one request and waits for its result. An operation without arguments takes nil.
func Call[Result any](c *Client, op string, args any) (Result, error) {
	var reply Reply[Result]
	if args == nil {
		args = struct{}{}
	}
	encoded, err := msgpack.Marshal(args)
	if err != nil {
		return reply.Result, fmt.Errorf("encode %s request: %w", op, err)
	}
	if err := writeFrame(c.conn, Request{Op: op, Args: encoded}, maxRequestSize); err != nil {
		return reply.Result, err
	}
	body, err := readFrame(c.reader, maxReplySize)
	if err != nil {
		return reply.Result, err
	}
	if err := msgpack.Unmarshal(body, &reply); err != nil {
		return reply.Result, fmt.Errorf("decode message: %w", err)
	}
	if c.OnLog != nil {
		for _, line := range reply.Log {
			c.OnLog(line)
		}
	}
	if reply.Error != "" {
		return reply.Result, &RefusedError{Message: reply.Error}
	}
	return reply.Result, nil
}
