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

func (p pki) tryStart(name string) (*pin.Store, error) {
	pins := pin.NewStore(filepath.Join(p.dir, name), true)
	p.t.Cleanup(pins.Close)
	_, err := pins.Load(true)
	return pins, err
}

func (p pki) start(name string) *pin.Store {
	pins, err := p.tryStart(name)
	require.NoError(p.t, err)
	return pins
}

func (p pki) pin(pins *pin.Store, commit byte) *pin.Store {
	_, err := pins.Change(func(set *pin.Set) {
		set.Envs["base"] = pin.Pin{Serving: map[string]history.Served{"states": {Tip: store.Tip{Commit: store.ID{commit}}}}}
	})
	require.NoError(p.t, err)
	return pins
}

func pinned(pins *pin.Store) byte {
	return pins.Current().All()["base"].Serving["states"].Tip.Commit[0]
}

func TestARenamedMasterAdoptsItsSetAndCanGoBack(t *testing.T) {
	t.Parallel()
	p := pki{t, t.TempDir()}
	p.pin(p.start("a"), 1).Close()

	for commit, name := range []string{"b", "c", "a", "d"} {
		pins := p.start(name)
		assert.EqualValues(t, commit+1, pinned(pins), name)
		p.pin(pins, byte(commit+2)).Close()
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
	one, other := pin.NewStore(filepath.Join(p.dir, "a"), false), pin.NewStore(filepath.Join(p.dir, "a"), false)
	for _, pins := range []*pin.Store{one, other} {
		_, err := pins.Load(true)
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
	pins := pin.NewStore(filepath.Join(dir, "a"), true)

	warning, err := pins.Load(true)

	require.NoError(t, err)
	assert.Contains(t, warning, "nothing can be pinned")
	_, err = pins.Change(func(set *pin.Set) { set.Mark("base", store.ID{9}) })
	assert.ErrorContains(t, err, "Check the free space and the owner of pki_dir")
	assert.Nil(t, pins.Current())
	assert.Equal(t, err, pins.Probe())
}
