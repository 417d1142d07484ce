package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
)

const (
	// A quick command shows no progress.
	progressDelay = 2 * time.Second
	// progressLogInterval is for output that is no terminal, such as a CI job's.
	progressLogInterval = 10 * time.Second
	progressTick        = 500 * time.Millisecond
	loadingConfig       = "Salt is loading its config"
	eraseLine           = "\r\x1b[K"
)

// progress tells of a long wait.
type progress struct {
	out io.Writer
	// columns is 0 unless out is a terminal.
	columns    int
	began, due time.Time
	isShown    bool
}

func newProgress(out *os.File) *progress {
	return &progress{out: out, columns: terminalWidth(out), began: time.Now(), due: time.Now().Add(progressDelay)}
}

// describeWait names one remote: the largest download, since that is likely to end last.
func describeWait(busy []bridge.Progress) string {
	if len(busy) == 0 {
		return "the daemon is working on the request"
	}
	var text string
	switch largest := slices.MaxFunc(busy, func(a, b bridge.Progress) int { return cmp.Compare(a.Bytes, b.Bytes) }); {
	case largest.Checking:
		text = "waiting for the signature check or validate of " + largest.URL
	case largest.Bytes == 0:
		text = "waiting for the server to send anything: " + largest.URL
	default:
		text = fmt.Sprintf("%v so far from %s", config.Size(largest.Bytes), largest.URL)
	}
	if len(busy) > 1 {
		text += fmt.Sprintf(", and %d more", len(busy)-1)
	}
	return text
}

func (p *progress) show(text string) {
	if time.Now().Before(p.due) {
		return
	}
	line := []rune(fmt.Sprintf("[%v] %s", time.Since(p.began).Round(time.Second), bridge.Printable(text)))
	if p.columns == 0 {
		p.due = time.Now().Add(progressLogInterval)
		_, _ = fmt.Fprintln(p.out, string(line))
		return
	}
	// A line that wraps could not be erased.
	p.isShown = true
	_, _ = fmt.Fprint(p.out, eraseLine, string(line[:min(len(line), p.columns-1)]))
}

func (p *progress) clear() {
	if p.isShown {
		_, _ = fmt.Fprint(p.out, eraseLine)
	}
}
