package pack_test

import (
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/git/pack"
	"gitsnap/internal/gittest"
	"gitsnap/internal/store"
)

// sizeLimit refuses larger objects.
type sizeLimit int64

var errTooLarge = errors.New("too large")

func (sizeLimit) Count(int64) error { return nil }

func (limit sizeLimit) Object(_ pack.Kind, size int64) error {
	if size > int64(limit) {
		return errTooLarge
	}
	return nil
}

// history commits versions of a file that each differ a little from the last.
func history(t testing.TB, size, versions int) *gittest.Repo {
	repo, random := gittest.NewRepo(t, nil), rand.New(rand.NewPCG(1, uint64(size)))
	content := bytes.Repeat([]byte("0123456789abcde\n"), size/16)
	for version := range versions {
		content = append(content, fmt.Sprintln(version)...)
		content[random.IntN(len(content))] = 'x'
		repo.Commit("master", gittest.Files{"dir/file": string(content), "empty": ""})
	}
	repo.Git("tag", "-a", "-m", "v1", "v1", "master")
	return repo
}

// packed returns a pack that git made, and git's index of it.
func packed(t testing.TB, repo *gittest.Repo, flags ...string) (content, index []byte) {
	base := filepath.Join(t.TempDir(), "p")
	base += "-" + repo.Git(append([]string{"pack-objects", "-q", "--all", "--no-reuse-delta", base}, flags...)...)
	return read(t, base+store.PackExt), read(t, base+store.IndexExt)
}

func read(t testing.TB, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func receive(t testing.TB, content []byte, limit sizeLimit) (*pack.Pack, error) {
	dir := store.Dir(t.TempDir())
	path := filepath.Join(string(dir), "p")
	if _, err := pack.Receive(dir, path, bytes.NewReader(content), limit); err != nil {
		return nil, err
	}
	p, err := pack.NewCache().Open(dir, path)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p, nil
}

// describe reads every object, which checks it against its id, and lists them as git cat-file does.
func describe(t testing.TB, p *pack.Pack) string {
	var lines []string
	for first := range 256 {
		for id := range p.IDs(byte(first)) {
			declared, err := p.Kind(id)
			require.NoError(t, err)
			declaredSize, err := p.Size(id)
			require.NoError(t, err)
			require.NoError(t, p.Copy(id, func(kind pack.Kind, size int64) (io.Writer, error) {
				require.Equal(t, declared, kind)
				require.Equal(t, declaredSize, size)
				lines = append(lines, fmt.Sprint(id, " ", kind, " ", size))
				return io.Discard, nil
			}))
		}
	}
	return strings.Join(lines, "\n")
}

func TestAPackIsIndexedAndReadAsGitDoes(t *testing.T) {
	t.Parallel()
	// The large file's versions are kept on disk while its deltas are applied.
	for _, repo := range []*gittest.Repo{history(t, 2000, 30), history(t, 8<<20, 3)} {
		for _, flags := range [][]string{{"--delta-base-offset"}, nil} {
			content, index := packed(t, repo, flags...)

			p, err := receive(t, content, 1<<30)

			require.NoError(t, err)
			assert.Equal(t, index, read(t, p.Path+store.IndexExt))
			assert.Contains(t, repo.Git("verify-pack", "-s", p.Path), "chain length = 1")
			assert.Equal(t, repo.Git("cat-file", "--batch-check", "--batch-all-objects"), describe(t, p))
		}
	}
}

func TestAJoinedPackIsOneThatGitAccepts(t *testing.T) {
	t.Parallel()
	dir := store.Dir(t.TempDir())
	path := filepath.Join(string(dir), "joined")
	writer, err := pack.Create(dir, path)
	require.NoError(t, err)
	defer writer.Close()
	all := gittest.NewRepo(t, nil)
	for i, flags := range [][]string{{"--delta-base-offset"}, nil, {"--delta-base-offset"}} {
		content, _ := packed(t, history(t, 1000*(i+1), 5), flags...)
		all.Pipe(string(content), "unpack-objects", "-q")
		p, err := receive(t, content, 1<<30)
		require.NoError(t, err)
		require.NoError(t, writer.AddPack(p))
	}
	single := strings.Repeat("single ", 100)
	id, _ := store.ParseID(all.Blob(single))
	for _, result := range []error{errTooLarge, nil, errTooLarge} {
		require.Equal(t, result, writer.AddObject(id, func(sink pack.Sink) error {
			w, _ := sink(pack.Kind(3), int64(len(single)))
			_, _ = io.WriteString(w, single)
			return result
		}))
	}

	require.NoError(t, writer.Finish())

	p, err := pack.NewCache().Open(dir, path)
	require.NoError(t, err)
	assert.Equal(t, all.Git("cat-file", "--batch-check", "--batch-all-objects"), describe(t, p))
	all.Git("index-pack", "-o", path+".gits.idx", path+store.PackExt)
	_, mended, err := pack.Verify(dir, path)
	require.NoError(t, err)
	assert.False(t, mended, "the joined index is the one that indexing gives")
}

func TestEveryCutAndEveryFlippedBitIsNoticed(t *testing.T) {
	t.Parallel()
	content, _ := packed(t, history(t, 200, 2), "--delta-base-offset")
	sound, err := receive(t, content, 1<<20)
	require.NoError(t, err)
	require.NoError(t, os.Chmod(sound.Path+store.PackExt, 0o600))
	for i := 0; i < len(content); i += 3 {
		flipped := bytes.Clone(content)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{content[:i], flipped} {
			require.NoError(t, os.WriteFile(sound.Path+store.PackExt, damaged, 0))
			_, _, err := pack.Verify(store.Dir(filepath.Dir(sound.Path)), sound.Path)
			require.Error(t, err, "byte %d", i)
		}
	}

	content[len(content)/2] ^= 1
	require.NoError(t, os.WriteFile(sound.Path+store.PackExt, content, 0))
	writer, err := pack.Create(store.Dir(t.TempDir()), filepath.Join(t.TempDir(), "joined"))
	require.NoError(t, err)
	defer writer.Close()
	assert.ErrorContains(t, writer.AddPack(sound), "checksum")
}

func TestAnObjectIsRefusedByItsHeader(t *testing.T) {
	t.Parallel()
	// One blob of a terabyte, and none of its data.
	_, err := receive(t, []byte("PACK\x00\x00\x00\x02\x00\x00\x00\x01\xb0\x80\x80\x80\x80\x80\x02"), 1<<30)
	assert.ErrorIs(t, err, errTooLarge)
}

// FuzzReceive holds that a pack is either refused or gives each object that its index names.
func FuzzReceive(f *testing.F) {
	for _, flags := range [][]string{{"--delta-base-offset"}, nil} {
		content, _ := packed(f, history(f, 200, 3), append(flags, "--compression=0")...)
		f.Add(content[:len(content)-sha1.Size])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		sum := sha1.Sum(body)
		if p, err := receive(t, append(bytes.Clone(body), sum[:]...), 1<<20); err == nil {
			describe(t, p)
		}
	})
}
