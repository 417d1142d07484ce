// Package bridge is the wire between the Salt shims and the gitsnap daemon:
// message types, framing, the version handshake, a server loop and a client.
// It knows nothing of git.
//
// A frame is a four-byte big-endian length and one msgpack map. A connection
// carries one request at a time and starts with OpHello.
package bridge

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	headerSize = 4
	// The largest request is a master's git configuration.
	maxRequestSize = 16 << 20
	// The largest reply is a file list or one chunk of a file.
	maxReplySize = 1 << 30
)

func writeFrame(w io.Writer, message any, limit int) error {
	frame := bytes.NewBuffer(make([]byte, headerSize, 512))
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(frame)
	if err := encoder.Encode(message); err != nil {
		return fmt.Errorf("encode message: %w", err)
	}
	size := frame.Len() - headerSize
	if size > limit {
		return tooLarge(size, limit)
	}
	binary.BigEndian.PutUint32(frame.Bytes(), uint32(size))
	_, err := w.Write(frame.Bytes())
	return err
}

func readFrame(r io.Reader, message any, limit int) error {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(header[:]))
	if size > limit {
		return tooLarge(size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	if err := msgpack.Unmarshal(body, message); err != nil {
		return fmt.Errorf("decode message: %w", err)
	}
	return nil
}

func tooLarge(size, limit int) error {
	return fmt.Errorf("message of %d bytes is over the limit of %d", size, limit)
}
