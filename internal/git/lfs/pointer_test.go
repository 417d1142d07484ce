package lfs_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/git/lfs"
	"gitsnap/internal/gittest"
)

// sumOfABC is the first example of FIPS 180-2.
const sumOfABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

var (
	abc     = lfs.Pointer{OID: sumOfABC, Size: 3}
	abcFile = gittest.Pointer("abc")
)

func changed(from, to string) string { return strings.ReplaceAll(abcFile, from, to) }

var pointerFiles = map[string]error{
	abcFile:                      nil,
	"\n" + changed("\n", "\r\n"): nil,
	changed("3\n", "3"):          nil,
	changed("git-lfs", "hawser"): nil,

	"":                          lfs.ErrNoPointer,
	"# An example:\n" + abcFile: lfs.ErrNoPointer,
	changed("v1", "v10"):        lfs.ErrNoPointer,
	abcFile + strings.Repeat("\n", lfs.MaxPointerSize): lfs.ErrNoPointer,

	changed("\noid", "\next-0-gzip sha256:"+sumOfABC+"\noid"): lfs.ErrExtension,

	changed("sha256", "sha1"):                      lfs.ErrMalformed,
	changed("ba78", "../."):                        lfs.ErrMalformed,
	changed("ba78", "BA78"):                        lfs.ErrMalformed,
	changed("size 3", "size -3"):                   lfs.ErrMalformed,
	changed("size 3", "size 99999999999999999999"): lfs.ErrMalformed,
	abcFile + abcFile:                              lfs.ErrMalformed,
}

func TestPointerFiles(t *testing.T) {
	for content, want := range pointerFiles {
		pointer, err := lfs.ParsePointer([]byte(content))
		assert.Equal(t, want, err, content)
		if want == nil {
			assert.Equal(t, abc, pointer, content)
		}
	}
}

func TestOnlyAPointersOwnContentIsCopied(t *testing.T) {
	var copied strings.Builder
	require.NoError(t, abc.Copy(&copied, strings.NewReader("abc")))
	assert.Equal(t, "abc", copied.String())

	for _, content := range []string{"", "ab", "abd", "abcd"} {
		assert.ErrorIs(t, abc.Copy(io.Discard, strings.NewReader(content)), lfs.ErrWrongContent, content)
	}
	assert.ErrorIs(t, lfs.Pointer{OID: sumOfABC, Size: 4}.Copy(io.Discard, strings.NewReader("abc")), lfs.ErrWrongContent)
}

// FuzzParsePointer matters because an OID becomes a file's name.
func FuzzParsePointer(f *testing.F) {
	for content := range pointerFiles {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		pointer, err := lfs.ParsePointer(content)
		if err != nil {
			return
		}
		require.Len(t, pointer.OID, 64)
		require.Empty(t, strings.Trim(pointer.OID, "0123456789abcdef"))
		again, err := lfs.ParsePointer(fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", pointer.OID, pointer.Size))
		require.NoError(t, err)
		require.Equal(t, pointer, again)
	})
}
