package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
)

func mustRun(t *testing.T, answer any, line string) string {
	out, err := newSalt(t, answer).run(line)
	require.NoError(t, err)
	return out
}

func TestHistoryIsOneTimeline(t *testing.T) {
	first := func(ref string) bridge.Period {
		return bridge.Period{Since: "2026-03-01T08:00:00Z", Ref: ref, Commit: "aaaa", Subject: "Start", Author: "Ann"}
	}
	out := mustRun(t, bridge.Report[bridge.Timeline]{
		Fileserver: map[string]bridge.Timeline{"states": {
			"base": {
				{Update: 10, Since: "2026-03-02T09:00:00Z", Commit: "aaaa", Pinned: true},
				// The clock was ahead.
				{Update: 9, Since: "2026-03-02T12:00:00+02:00", Commit: "bbbb", Bad: true, Subject: strings.Repeat("é", 60), Author: "B\x1b[2J\u202eb"},
				first("main"),
			},
			"a": {{Update: 2, Since: "2026-03-01T09:00:00Z"}, first("a")},
			"b": {{Update: 2, Since: "2026-03-01T09:00:00Z", Refused: true}, first("b")},
			"c": {first("c")}, "d": {first("d")},
		}},
		Pillar: map[string]bridge.Timeline{"main": {"base": {{Update: 9, Since: "2026-03-02T10:00:01Z", Commit: "cccc"}, first("main")}}},
	}, "history")

	assert.Equal(t, `UPDATE  SINCE (UTC)          REMOTE  KIND        ENVS                   COMMIT  MARKS           SUBJECT                                             AUTHOR
10      2026-03-02 09:00:00  states  fileserver  base                   aaaa    pinned          -                                                   -
9       2026-03-02 10:00:01  main    pillar      base                   cccc    -               -                                                   -
9       2026-03-02 10:00:00  states  fileserver  base                   bbbb    bad             `+strings.Repeat("é", 47)+`...  B?[2J?b
2       2026-03-01 09:00:00  states  fileserver  a                      -       nothing served  -                                                   -
2       2026-03-01 09:00:00  states  fileserver  b                      -       refused         -                                                   -
0       2026-03-01 08:00:00  states  fileserver  base, a, b and 2 more  aaaa    -               Start                                               Ann
0       2026-03-01 08:00:00  main    pillar      base                   aaaa    -               Start                                               Ann
`, out)
}

func TestLongListsAreCutUnlessAllIsAsked(t *testing.T) {
	var periods []bridge.Period
	var paths []string
	for n := range 45 {
		periods = append(periods, bridge.Period{Update: int64(45 - n), Commit: fmt.Sprintf("c%02d", n)})
		paths = append(paths, fmt.Sprintf("p%02d", n))
	}
	history := bridge.Report[bridge.Timeline]{Pillar: map[string]bridge.Timeline{"main": {"a": periods, "b": periods, "c": periods, "d": periods}}}
	diff := differenceReport{Pillar: map[string]bridge.Difference{"main": {Added: paths}}}

	assert.Regexp(t, `c19 .*\nand 25 more; see --all\n$`, mustRun(t, history, "history"))
	assert.Regexp(t, `a, b, c, d +c44 .*\n$`, mustRun(t, history, "history --all"))
	assert.Regexp(t, `p39\n  and 5 more; see --all\n$`, mustRun(t, diff, "diff base"))
	assert.Regexp(t, `p44\n$`, mustRun(t, diff, "diff base --all"))
}

func TestDiffListsPathsAsGitDoes(t *testing.T) {
	report := differenceReport{
		Fileserver: map[string]bridge.Difference{"states": {
			Change: bridge.Change{Old: "aaaa", New: "bbbb"}, OldSubject: "Start", NewSubject: "Tune\rnginx",
			Added: []string{"c\n.sls"}, Removed: []string{"b.sls"}, Modified: []string{"a.sls"},
		}},
		Pillar: map[string]bridge.Difference{"main": {Change: bridge.Change{New: "cccc"}}},
	}

	assert.Equal(t, `states (fileserver)
  from  aaaa  Start
  to    bbbb  Tune?nginx
  M  a.sls
  D  b.sls
  A  c?.sls

main (pillar)
  from  -     nothing served
  to    cccc
`, mustRun(t, report, "diff base"))
	assert.Equal(t, "Nothing differs.\n", mustRun(t, differenceReport{}, "diff base"))
}

func TestRollbackEndsWithHowToRelease(t *testing.T) {
	report := differenceReport{
		Fileserver: map[string]bridge.Difference{"states": {Change: bridge.Change{Old: "bbbb", New: "aaaa"}, OldSubject: "Tune nginx", NewSubject: "Start"}},
		Pins: map[string]bridge.Pinned{"other": {By: bridge.ByPin}, "base": {
			By: bridge.ByRollback, Signed: signed("ann", "it broke"), Followers: []string{"dev"},
			Fileserver: map[string]bridge.PinnedCommit{"states": {Commit: "aaaa", Newest: "bbbb", Behind: 1, NewestIsBad: true}},
		}},
		Generation: "0123", Warnings: []string{"the config differs"},
	}

	assert.Equal(t, `states (fileserver)
  from  bbbb  Tune nginx
  to    aaaa  Start

PINNED  BY        SINCE  REMOTE  KIND        COMMIT  NEWEST      BEHIND
base    rollback  then   states  fileserver  aaaa    bbbb (bad)  1

base: rolled back then by ann (it broke)
base: these borrow its ref, and went back too: dev
minions: they keep what they have until you refresh their pillar and run them again
generation: 0123
warning: the config differs

base is rolled back. Push the fix, and then run: gitsnap unpin base
`, mustRun(t, report, "rollback base"))
}

func TestATestSaysThatNothingHasChanged(t *testing.T) {
	report := differenceReport{Test: true, Generation: "0123", Pillar: map[string]bridge.Difference{
		"main": {Change: bridge.Change{Old: "bbbb", New: "aaaa"}, Modified: []string{"top.sls"}},
	}}

	assert.Equal(t, `main (pillar)
  from  bbbb
  to    aaaa
  M  top.sls

This was a test, and nothing has changed. Run it without --test to roll back.
`, mustRun(t, report, "rollback base --test"))
}

func TestPinAndUnpinSayWhatNowHolds(t *testing.T) {
	report := differenceReport{Pins: map[string]bridge.Pinned{"base": {}, "a;b'c": {}}}
	for line, last := range map[string]string{
		"pin base":   "base is pinned. To release it, run: gitsnap unpin base",
		"pin a;b'c":  `a;b'c is pinned. To release it, run: gitsnap unpin 'a;b'\''c'`,
		"unpin base": "base is still pinned. To lift the pin above too, run: gitsnap unpin base",
		"unpin dev":  "dev now follows its refs.",
	} {
		out := mustRun(t, report, line)
		assert.Equal(t, last+"\n", out[strings.LastIndex(out, "\n\n")+2:], line)
	}
}

func TestARefusalClaimsNoSuccess(t *testing.T) {
	s := newSalt(t, map[string]any{"errors": []string{"no"}, "warnings": []string{"mind"}, "pins": nil, "retcode": 1})
	for _, verb := range []string{"history", "diff", "rollback", "pin", "unpin"} {
		out, err := s.run(verb + " base")
		assert.ErrorIs(t, err, errReported, verb)
		assert.Equal(t, "warning: mind\nerror: no\n", out, verb)
	}
}
