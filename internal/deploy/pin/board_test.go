package pin_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/store"
)

// pki is a directory that masters share.
type pki struct {
	t   *testing.T
	dir string
}

func (p pki) tryStart(name string) (*pin.Board, error) {
	board := pin.NewBoard(filepath.Join(p.dir, name), true)
	p.t.Cleanup(board.Close)
	_, err := board.Load(true)
	return board, err
}

func (p pki) start(name string) *pin.Board {
	board, err := p.tryStart(name)
	require.NoError(p.t, err)
	return board
}

func (p pki) pin(board *pin.Board, commit byte) *pin.Board {
	_, err := board.Change(func(set *pin.Set) {
		set.Envs["base"] = pin.Pin{Serving: map[string]history.Served{"states": {Tip: store.Tip{Commit: store.ID{commit}}}}}
	})
	require.NoError(p.t, err)
	return board
}

func pinned(board *pin.Board) byte {
	return board.Current().All()["base"].Serving["states"].Tip.Commit[0]
}

func TestARenamedMasterAdoptsItsSetAndCanGoBack(t *testing.T) {
	t.Parallel()
	p := pki{t, t.TempDir()}
	p.pin(p.start("a"), 1).Close()

	for commit, name := range []string{"b", "c", "a", "d"} {
		board := p.start(name)
		assert.EqualValues(t, commit+1, pinned(board), name)
		p.pin(board, byte(commit+2)).Close()
	}
}

func TestMastersThatShareTheDirectoryKeepTheirOwn(t *testing.T) {
	t.Parallel()
	p := pki{t, t.TempDir()}
	a := p.pin(p.start("a"), 1)
	b := p.start("b")
	assert.Zero(t, pinned(b))
	p.pin(b, 2).Close()
	a.Close()

	_, err := p.tryStart("new")
	require.ErrorContains(t, err, "move it to "+filepath.Join(p.dir, "new"))
	assert.NoDirExists(t, filepath.Join(p.dir, "new"))
	require.NoError(t, os.Rename(filepath.Join(p.dir, "b"), filepath.Join(p.dir, "new")))

	assert.EqualValues(t, 2, pinned(p.start("new")))
	assert.EqualValues(t, 1, pinned(p.start("a")))
}

func TestOrphansThatHoldTheSameCountAsOne(t *testing.T) {
	t.Parallel()
	p := pki{t, t.TempDir()}
	a, b := p.pin(p.start("a"), 1), p.pin(p.start("b"), 1)
	_, err := b.Change(func(set *pin.Set) { set.Mark("base", store.ID{9}) })
	require.NoError(t, err)
	a.Close()
	b.Close()

	renamed := p.start("c")

	assert.EqualValues(t, 1, pinned(renamed))
	assert.Equal(t, []store.ID{{9}}, renamed.Current().AllBad()["base"])
}

func TestAMasterThatWasOnlyDownFindsItsSet(t *testing.T) {
	t.Parallel()
	p := pki{t, t.TempDir()}
	p.pin(p.start("a"), 1).Close()
	p.pin(p.start("b"), 2)

	assert.EqualValues(t, 1, pinned(p.start("a")))
}

func TestACommandWithoutAMasterLosesNoChangeOfAnother(t *testing.T) {
	t.Parallel()
	p := pki{t, t.TempDir()}
	one, other := pin.NewBoard(filepath.Join(p.dir, "a"), false), pin.NewBoard(filepath.Join(p.dir, "a"), false)
	for _, board := range []*pin.Board{one, other} {
		_, err := board.Load(true)
		require.NoError(t, err)
	}
	assert.NoDirExists(t, filepath.Join(p.dir, "a"), "or a renamed master would take that for its own")
	p.pin(one, 1)

	_, err := other.Change(func(set *pin.Set) { set.Mark("base", store.ID{9}) })

	require.NoError(t, err)
	assert.EqualValues(t, 1, pinned(p.start("a")))
}

func TestADirectoryThatCannotBeMadeStopsOnlyPinning(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "pins")
	require.NoError(t, os.Symlink("nowhere", dir))
	board := pin.NewBoard(filepath.Join(dir, "a"), true)

	news, err := board.Load(true)

	require.NoError(t, err)
	assert.Contains(t, news, "nothing can be pinned")
	_, err = board.Change(func(set *pin.Set) { set.Mark("base", store.ID{9}) })
	assert.ErrorContains(t, err, "Check the free space and the owner of pki_dir")
	assert.Nil(t, board.Current())
	assert.Equal(t, err, board.Probe())
}
