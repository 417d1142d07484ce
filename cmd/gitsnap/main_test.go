package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gitsnap/bridge"
)

func TestMisuseIsNamedBeforeSaltIsAsked(t *testing.T) {
	t.Setenv("GITSNAP_PYTHON", "/no/such/python")
	for line, message := range map[string]string{
		"stauts":                   `unknown command "stauts"`,
		"status --jsno":            "gitsnap status: there is no flag --jsno. See gitsnap status --help",
		"-c /etc status extra":     `it takes no argument "extra"`,
		"status -c":                "needs an argument",
		"explain":                  "it takes one path",
		"explain a saltenv=dev":    "any environment as --env",
		"update --timeout 5":       "to wait for a --commit",
		"check -c a --cachedir /b": "give either",
	} {
		err := run(strings.Fields(line), &screen{out: &strings.Builder{}})
		_, isUsage := errors.AsType[usageError](err)
		assert.True(t, isUsage, line)
		assert.ErrorContains(t, err, message, line)
	}
}

func TestEachExampleIsInTheHelpAndIsAccepted(t *testing.T) {
	t.Setenv("GITSNAP_PYTHON", "/no/such/python")
	for _, c := range commands {
		var help strings.Builder
		require.NoError(t, run([]string{"help", c.name}, &screen{out: &help}))
		for _, example := range c.examples {
			assert.Contains(t, help.String(), example)
			// No example may reach a cache of this machine.
			line, _, _ := strings.Cut(strings.ReplaceAll(example, " /", " "+t.TempDir()+"/"), " | ")
			err := run(strings.Fields(line)[1:], &screen{out: &strings.Builder{}})
			assert.Regexp(t, "cannot run Salt's Python|has no gitsnap cache", err, example)
		}
	}
}

func TestStatusIsAlignedWithAndWithoutColour(t *testing.T) {
	many := map[string]string{"base": strings.Repeat("a", 40), "añejo\x1b[2J": strings.Repeat("b", 40)}
	for n := range 30 {
		many[fmt.Sprintf("v%02d", n)] = strings.Repeat("c", 40)
	}
	report := bridge.Report[bridge.Status]{
		Fileserver: map[string]bridge.Status{
			"states": {State: bridge.StateOK, Commits: many, LastSuccess: new(time.Now().Add(-150 * time.Minute).Format(time.RFC3339))},
		},
		Pillar: map[string]bridge.Status{
			"dev":  {State: bridge.StateFailing, LastError: new("it is down"), ValidateOutput: map[string]string{"dev": "top.sls:\r\n\tbad\n"}},
			"main": {State: bridge.StateFailing, LastError: new("it is down")},
		},
		Generation: "0123456789abcdef",
		Pins: map[string]bridge.Pinned{"base": {
			By: "rollback", Signed: bridge.Signed{Since: time.Now().Add(-80 * time.Hour).Format(time.RFC3339)},
			Fileserver: map[string]bridge.PinnedCommit{"states": {Commit: "aaaa", Newest: "dddd", Behind: 2}},
			Pillar:     map[string]bridge.PinnedCommit{"main": {Commit: "eeee"}},
		}},
		Listeners: map[string]bridge.Listener{"webhook": {State: bridge.StateFailing, Address: ":9420", Error: "it is taken"}},
	}
	var bare, coloured, all strings.Builder
	printStatus(&screen{out: &bare}, report, false)
	printStatus(&screen{out: &coloured, hasColour: true}, report, false)
	printStatus(&screen{out: &all}, report, true)

	assert.Equal(t, `REMOTE  KIND        STATE    FETCHED  SERVES     COMMIT
states  fileserver  ok       2 h ago  base       aaaaaaaaaaaa
                                      añejo?[2J  bbbbbbbbbbbb
                                      v00        cccccccccccc
                                      and 22 more; see --all
dev     pillar      failing  never    -
main    pillar      failing  never    -

PINNED  BY        SINCE       REMOTE  KIND        COMMIT  NEWEST  BEHIND
base    rollback  3 days ago  states  fileserver  aaaa    dddd    2
                              main    pillar      eeee    -       0

LISTENER  ADDRESS  STATE
webhook   :9420    failing

generation: 0123456789abcdef
error: it is down
error: webhook listener: it is taken

validate on dev of dev:
  top.sls:
      bad
`, regexp.MustCompile(` +v0[1-7] .*\n`).ReplaceAllString(bare.String(), ""))
	assert.Contains(t, coloured.String(), "\x1b[31mfailing\x1b[0m")
	assert.Equal(t, bare.String(), regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured.String(), ""))
	assert.Contains(t, all.String(), "v29")
}

func TestOnlyAWillingTerminalGetsColour(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer terminal.Close()
	file, err := os.Create(t.TempDir() + "/out")
	require.NoError(t, err)
	defer file.Close()
	hasColour := func(out *os.File, term, noColour string) bool {
		t.Setenv("TERM", term)
		t.Setenv("NO_COLOR", noColour)
		return newScreen(out).hasColour
	}

	assert.True(t, hasColour(terminal, "xterm", ""))
	assert.False(t, hasColour(terminal, "xterm", "1"))
	assert.False(t, hasColour(terminal, "dumb", ""))
	assert.False(t, hasColour(file, "xterm", ""))
}

func TestALogGetsALineOfProgressNowAndThen(t *testing.T) {
	var log strings.Builder
	p := &progress{out: &log, began: time.Now()}
	for range 3 {
		p.show([]bridge.Progress{{URL: "small", Bytes: 1}, {URL: "large", Bytes: 3 << 20}})
	}
	p.clear()

	assert.Regexp(t, `^\[\d+s\] 3 MiB so far from large, and 1 more\n$`, log.String())
}
