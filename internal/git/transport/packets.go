package transport

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
)

// The packets that have no text, as gitprotocol-common(5) and gitprotocol-v2(5) define them.
const (
	flush     = "0000"
	delimiter = "0001"
)

func packet(line string) string { return fmt.Sprintf("%04x%s\n", len(line)+5, line) }

// readPacket returns a packet as it came, and reads no further. go-git's scanner knows no delimiter,
// and takes an answer that ends between two packets for a whole one.
func readPacket(r io.Reader) (string, error) {
	raw := make([]byte, len(flush))
	if err := readFull(r, raw); err != nil {
		return "", err
	}
	if string(raw) == flush || string(raw) == delimiter {
		return string(raw), nil
	}
	length, err := strconv.ParseUint(string(raw), 16, 16)
	if err != nil || int(length) < len(flush) {
		return "", pktline.ErrInvalidPktLen
	}
	raw = append(raw, make([]byte, int(length)-len(flush))...)
	if err := readFull(r, raw[len(flush):]); err != nil {
		return "", err
	}
	if said, isError := strings.CutPrefix(textOf(string(raw)), "ERR "); isError {
		return "", &pktline.ErrorLine{Text: strings.TrimSpace(said)}
	}
	return string(raw), nil
}

func readFull(r io.Reader, p []byte) error {
	_, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func textOf(packet string) string { return strings.TrimSuffix(packet[len(flush):], "\n") }

// readLines hands over the text of each packet up to a flush.
func readLines(r io.Reader, take func(line string) error) error {
	for {
		packet, err := readPacket(r)
		if err != nil || packet == flush {
			return err
		}
		if err := take(textOf(packet)); err != nil {
			return err
		}
	}
}
