package webhook

import (
	"bytes"
	"io"
	"net/url"
)

// formStart tells a form by its content, since curl calls any body a form.
const formStart = "payload="

// formDecoder takes a body in pieces, and if that is a form, passes on its payload.
type formDecoder struct {
	payload io.Writer
	// held is what cannot be judged yet: the body's start, or part of an escape.
	held                     []byte
	isForm, isDone, isBroken bool
}

func (d *formDecoder) Write(piece []byte) (int, error) {
	if d.isDone {
		return len(piece), nil
	}
	d.held = append(d.held, piece...)
	if !d.isForm && len(d.held) >= len(formStart) {
		d.held, d.isForm = bytes.CutPrefix(d.held, []byte(formStart))
		d.isDone = !d.isForm
	}
	if d.isForm {
		d.decode()
	}
	return len(piece), nil
}

func (d *formDecoder) decode() {
	encoded, _, isLast := bytes.Cut(d.held, []byte("&"))
	whole := len(encoded)
	if escape := bytes.LastIndexByte(encoded, '%'); escape >= 0 && escape+3 > whole && !isLast {
		whole = escape
	}
	decoded, err := url.QueryUnescape(string(encoded[:whole]))
	_, _ = io.WriteString(d.payload, decoded) // to sums or memory
	d.held, d.isDone, d.isBroken = encoded[whole:], isLast || err != nil, err != nil
}

// isWhole reports whether the body was a form, all of whose payload has been passed on.
func (d *formDecoder) isWhole() bool { return d.isForm && !d.isBroken && len(d.held) == 0 }

// unwrapForm returns any body that is no form as it is.
func unwrapForm(body []byte) []byte {
	var payload bytes.Buffer
	decoder := formDecoder{payload: &payload}
	if _, _ = decoder.Write(body); !decoder.isWhole() {
		return body
	}
	return payload.Bytes()
}
