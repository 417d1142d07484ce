package transport

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"gitsnap/internal/giturl"
)

// socketSession speaks git://.
type socketSession struct {
	stream
	address giturl.Address
	conn    net.Conn
}

func (s *socketSession) open(wish string) (_ io.Reader, err error) {
	if s.conn, err = net.Dial("tcp", net.JoinHostPort(s.address.Host, cmp.Or(s.address.Port, "9418"))); err != nil {
		return nil, err
	}
	s.stream = stream{s.conn, bufio.NewReaderSize(s.conn, 64<<10)}
	host := giturl.Bracketed(s.address.Host)
	if s.address.Port != "" {
		host += ":" + s.address.Port
	}
	request := uploadPack + " " + s.address.Path + "\x00host=" + host + "\x00"
	if wish != "" {
		request += "\x00" + wish + "\x00" // after an empty parameter, at which old servers stop reading
	}
	return s.from, pktline.NewEncoder(s.conn).EncodeString(request)
}

func (*socketSession) explain(err error) error { return err }

func (s *socketSession) hangUp() bool {
	_ = s.conn.SetWriteDeadline(time.Now().Add(time.Second))
	s.end()
	return true
}
