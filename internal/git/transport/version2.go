package transport

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"gitsnap/internal/fault"
	"gitsnap/internal/store"
)

const fixVersion2 = "Check the server and any proxy on the way, or run git config --global protocol.version 0 as the master's user."

// version2 speaks gitprotocol-v2(5), in which the server lists only the refs that it is asked for.
type version2 struct {
	ask asker
	// offers holds each capability with its features.
	offers map[string][]string
}

// newVersion2 reads the rest of a greeting.
func newVersion2(greeting io.Reader, ask asker) (protocol, error) {
	v := version2{ask, map[string][]string{}}
	err := readLines(greeting, func(line string) error {
		name, features, _ := strings.Cut(line, "=")
		v.offers[name] = strings.Split(features, " ")
		return nil
	})
	if formats := v.offers["object-format"]; err == nil && formats != nil && formats[0] != "sha1" {
		err = errSHA256
	}
	return v, err
}

func (v version2) command(name string, arguments []string) (io.Reader, error) {
	var request strings.Builder
	request.WriteString(packet("command=" + name))
	if v.offers["agent"] != nil {
		request.WriteString(packet("agent=git/2.0-gitsnap"))
	}
	if v.offers["object-format"] != nil {
		request.WriteString(packet("object-format=sha1"))
	}
	request.WriteString(delimiter)
	for _, argument := range arguments {
		request.WriteString(packet(argument))
	}
	return v.ask(request.String() + flush)
}

func (v version2) list(prefixes []string) (Listing, error) {
	arguments := []string{"symrefs"}
	if slices.Contains(v.offers["ls-refs"], "unborn") {
		arguments = append(arguments, "unborn")
	}
	for _, prefix := range prefixes {
		arguments = append(arguments, "ref-prefix "+prefix)
	}
	answer, err := v.command("ls-refs", arguments)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Refs: map[string]store.ID{}}
	return listing, readLines(answer, listing.add)
}

// add reads a line of the answer to ls-refs.
func (l *Listing) add(line string) error {
	fields := strings.Split(line, " ")
	id, err := store.ParseID(fields[0])
	if len(fields) < 2 || err != nil && fields[0] != "unborn" {
		return fault.New(fault.Transient, "the server listed what is no ref ("+line+")", fixVersion2)
	}
	if !id.IsZero() {
		l.Refs[fields[1]] = id
	}
	for _, attribute := range fields[2:] {
		if target, isTarget := strings.CutPrefix(attribute, "symref-target:"); isTarget && fields[1] == head {
			l.Head = target
		}
	}
	return nil
}

// takesAnyCommit is what the protocol lets one ask. A server may still refuse.
func (version2) takesAnyCommit() bool { return true }

func (v version2) pack(want Want) (io.Reader, error) {
	arguments := []string{"no-progress", "ofs-delta"}
	add := func(word string, ids []store.ID) {
		for _, id := range ids {
			arguments = append(arguments, word+" "+id.String())
		}
	}
	if want.Depth > 0 && slices.Contains(v.offers["fetch"], "shallow") {
		add("shallow", want.shallows())
		arguments = append(arguments, fmt.Sprintf("deepen %d", want.Depth))
	}
	add("want", want.IDs)
	add("have", want.Haves)
	answer, err := v.command("fetch", append(arguments, "done"))
	// The sections before the pack say where the history is cut, which the store does not keep.
	for section := ""; err == nil; {
		switch section, err = readPacket(answer); {
		case section == flush:
			err = fault.New(fault.Incomplete, "the server's answer has no pack", fixVersion2)
		case err == nil && textOf(section) == "packfile":
			return demultiplexed(answer), nil
		}
	}
	return nil, err
}
