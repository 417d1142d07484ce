// Package lfs gets the content that Git LFS's pointer files stand for. It runs only in workers,
// publishes nothing, and leaves all credentials to package transport.
package lfs

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// MaxPointerSize is the size of the largest file that can be a pointer.
const MaxPointerSize = 1023

// Pointer names a file's content by its SHA-256, in hex, and its size.
type Pointer struct {
	OID  string `json:"oid"`
	Size int64  `json:"size"`
}

func (p Pointer) String() string { return fmt.Sprintf("%s-%d", p.OID, p.Size) }

// The errors of ParsePointer.
var (
	ErrNoPointer = errors.New("it is no LFS pointer")
	ErrMalformed = errors.New("its LFS pointer is malformed")
	ErrExtension = errors.New("its LFS pointer needs an extension, which is a program")
)

var (
	versionLine   = regexp.MustCompile(`^version (https://(git-lfs|hawser)\.github\.com/spec/v1|http://git-media\.io/v/2)[\r\n]+`)
	extensionLine = regexp.MustCompile(`(?m)^ext-\d-`)
	contentLines  = regexp.MustCompile(`^oid sha256:([0-9a-f]{64})[\r\n]+size (\d+)$`)
)

// ParsePointer takes CRLF and surrounding space, as git-lfs does.
func ParsePointer(content []byte) (Pointer, error) {
	text := bytes.TrimSpace(content)
	version := versionLine.Find(text)
	if version == nil || len(content) > MaxPointerSize {
		return Pointer{}, ErrNoPointer
	}
	if extensionLine.Match(text) {
		return Pointer{}, ErrExtension
	}
	match := contentLines.FindSubmatch(text[len(version):])
	if match == nil {
		return Pointer{}, ErrMalformed
	}
	size, err := strconv.ParseInt(string(match[2]), 10, 64)
	if err != nil {
		return Pointer{}, ErrMalformed
	}
	return Pointer{OID: string(match[1]), Size: size}, nil
}
