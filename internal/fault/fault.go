// Package fault is gitsnap's one error type: a reason code, a cause and a fix. It imports
// nothing of gitsnap's, and an Error is plain data, so that it can come from a worker process.
package fault

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Reason sorts faults by what should happen next.
type Reason string

// The reasons for an Error.
const (
	// Transient may pass by itself.
	Transient Reason = "transient"
	// TimedOut is Transient, and may say something of the whole host.
	TimedOut Reason = "timed out"
	// CannotWrite is Transient, and calls for a collection.
	CannotWrite Reason = "cannot write"
	// Rejected credentials are retried rarely, so that no account gets locked.
	Rejected Reason = "rejected"
	// TooLarge is retried rarely too, since each try may be a large transfer.
	TooLarge Reason = "too large"
	// Incomplete means that the remote gave no whole pack for the haves. It may give one without them.
	Incomplete Reason = "incomplete"
	// Damaged means that a published pack cannot be read.
	Damaged Reason = "damaged"
	// BadCommit means that a commit must not be served. Trying again does not help.
	BadCommit Reason = "bad commit"
)

// Error is what went wrong, and what an operator can do about it.
type Error struct {
	Reason Reason
	Cause  string
	// Fix is a sentence, or empty.
	Fix string
	// Option names the limit that a BadCommit is over, if there is one.
	Option string
	// OfHost says that the host would answer the same for any other repository.
	OfHost bool
	// Pause is how long the server has asked to be left alone, up to MaxPause.
	Pause time.Duration
}

func (e *Error) Error() string {
	if e.Fix == "" {
		return e.Cause
	}
	return e.Cause + ". " + e.Fix
}

// New returns an Error.
func New(reason Reason, cause, fix string) *Error {
	return &Error{Reason: reason, Cause: cause, Fix: fix}
}

// Bad returns a BadCommit. The cause calls the commit "it".
func Bad(cause string, args ...any) *Error { return OverLimit("", cause, args...) }

// OverLimit returns a BadCommit that a higher value of an option would let through.
func OverLimit(option, cause string, args ...any) *Error {
	return &Error{Reason: BadCommit, Cause: fmt.Sprintf(cause, args...), Option: option}
}

// WithFix returns a copy that has this fix.
func (e *Error) WithFix(fix string) *Error {
	fixed := *e
	fixed.Fix = fix
	return &fixed
}

const beforeWords = ", with the words "

// WithWords returns a copy whose cause quotes what a server has said.
func (e *Error) WithWords(words string) *Error {
	quoting := *e
	quoting.Cause += beforeWords + strconv.Quote(words)
	return &quoting
}

// IsLike disregards a server's words, which may hold the id of each request.
func (e *Error) IsLike(other *Error) bool {
	gist := func(of Error) Error {
		of.Cause, _, _ = strings.Cut(of.Cause, beforeWords)
		return of
	}
	return other != nil && gist(*e) == gist(*other)
}

// FixOrRemoval is the fix for a BadCommit, which is to take the cause away unless it has a better one.
func (e *Error) FixOrRemoval() string {
	switch {
	case e.Fix != "":
		return e.Fix
	case e.Option != "":
		return fmt.Sprintf("Take that out of the repository, or raise gitsnap_%s.", e.Option)
	}
	return "Take that out of the repository."
}

// Of takes any other error as Transient, unless it is a shortage of the machine. It returns nil for nil.
func Of(err error) *Error {
	if err == nil {
		return nil
	}
	found, _ := errors.AsType[*Error](err)
	return cmp.Or(found, Shortage(err), New(Transient, err.Error(), ""))
}

// Is reports whether err has this reason.
func Is(err error, reason Reason) bool { return err != nil && Of(err).Reason == reason }

var causeAndFix = regexp.MustCompile(`(?s)^((?:[^"]|"(?:[^"\\]|\\.)*")*?)\. (.*)$`)

// Split takes apart a message that is only text, such as a stored one. A name in quotes does not end the cause.
func Split(message string) (cause, fix string) {
	if parts := causeAndFix.FindStringSubmatch(message); parts != nil {
		return parts[1], parts[2]
	}
	return message, ""
}
