package pack

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
)

var errBadDelta = fmt.Errorf("%w: its delta does not fit its base", errMalformed)

// applyDelta follows the instructions in r, and writes the result to what open returns for its size.
func (z *inflater) applyDelta(r *bufio.Reader, base *body, open func(size int64) (io.Writer, error)) error {
	baseSize, err := readSize(r)
	if err != nil || baseSize != base.size {
		return cmp.Or(err, errBadDelta)
	}
	missing, err := readSize(r)
	if err != nil {
		return err
	}
	w, err := open(missing)
	for err == nil && missing > 0 {
		var source io.Reader
		var length int64
		if source, length, err = readInstruction(r, base); err != nil {
			break
		}
		missing -= length
		if length == 0 || missing < 0 {
			return errBadDelta
		}
		err = z.copy(w, source, length)
	}
	return unexpected(err)
}

// readInstruction returns where the next bytes of the result are: in r, or in base.
func readInstruction(r *bufio.Reader, base *body) (source io.Reader, length int64, err error) {
	code, err := r.ReadByte()
	if err != nil || code&0x80 == 0 {
		return r, int64(code), err
	}
	// Seven bits say which bytes follow: four of an offset, and three of a length.
	var operands int64
	for bit := range 7 {
		if code>>bit&1 == 0 {
			continue
		}
		b, err := r.ReadByte()
		if err != nil {
			return nil, 0, err
		}
		operands |= int64(b) << (8 * bit)
	}
	offset, length := operands&0xffffffff, cmp.Or(operands>>32, 0x10000)
	if offset+length > base.size {
		return nil, 0, errBadDelta
	}
	return io.NewSectionReader(base, offset, length), length, nil
}
