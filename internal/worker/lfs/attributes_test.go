package lfs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/worker/lfs"
)

var paths = []string{
	"a.bin", "b.bin", "A.BIN", ".bin", "a.bin.txt", "a b.bin", "a-bin", "a]", "#a", "!a", "*.bin", "é.bin", "d.bin/x",
	"d/a.bin", "d/a.txt", "d/e/a.bin", "d/e/f/a.bin", "e/a.bin", "e/d/a.bin",
}

// Each has the top's .gitattributes and that of d, in which LFS stands for filter=lfs.
var attributeFiles = [][2]string{
	{"*.bin LFS diff=lfs merge=lfs -text"},
	{"\ufeff*.bin\tLFS\r\n  # a.bin -filter\r\nb.bin -filter\r\n"},
	{"* LFS\na.bin !filter\nb.bin filter=other\nA.BIN filter\n*.txt text"},
	{"a.bin LFS -filter\nb.bin -filter LFS"},
	{"/a.bin LFS\nd/*.bin LFS"},
	{"d LFS\nd/ LFS\nd.bin/ LFS\n!a LFS\n#a LFS\nb.bin LFS"},
	{`\#a LFS` + "\n" + `\!a LFS` + "\n" + `\*.bin LFS`},
	{"d/** LFS"},
	{"**/d/a.bin LFS"},
	{"d/**/a.bin LFS"},
	{"**.bin LFS"},
	{"d/*/a.bin LFS"},
	{"?.bin LFS"},
	{"??.bin LFS"},
	{"[!a].bin LFS\na[]] LFS\na[.-]bin LFS"},
	{"[a-b].bin LFS\n[A.BIN LFS"},
	{"a[[:space:]]b.bin LFS"},
	{"d[[:punct:]]a.bin LFS\na[[:punct:]]bin LFS"},
	{`"a b.bin" LFS` + "\n" + `"\303\251.bin" LFS`},
	{"é.* LFS"},
	{"[attr]large big -text\n[attr]big LFS\n*.bin large"},
	{"[attr]big LFS\na.bin LFS\n*.bin -big"},
	{"*.bin LFS", "*.bin -filter\n/e/a.bin LFS"},
	{"[attr]big LFS", "[attr]own LFS\n*.txt own\na.bin big"},
	{"", "/a.bin LFS\ne/** LFS\nd/a.txt LFS"},
}

func tracks(top, inD, path string) bool {
	attributes := lfs.Attributes{}.With("", []byte(top))
	if strings.HasPrefix(path, "d/") {
		attributes = attributes.With("d/", []byte(inD))
	}
	return attributes.Tracks(path)
}

func spelledOut(files [2]string) (top, inD string) {
	return strings.ReplaceAll(files[0], "LFS", "filter=lfs"), strings.ReplaceAll(files[1], "LFS", "filter=lfs")
}

func TestAttributesMeanWhatTheyDoToGit(t *testing.T) {
	repo, checkout := gittest.NewRepo(t, nil), t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(checkout, "d"), 0o700))
	for _, files := range attributeFiles {
		top, inD := spelledOut(files)
		require.NoError(t, os.WriteFile(filepath.Join(checkout, ".gitattributes"), []byte(top), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(checkout, "d/.gitattributes"), []byte(inD), 0o600))
		answer := "\x00" + repo.Pipe(strings.Join(paths, "\x00"), "-C", checkout, "--work-tree=.", "check-attr", "--stdin", "-z", "filter")
		require.Contains(t, answer, "\x00lfs\x00", "%q", files)
		for _, path := range paths {
			assert.Equal(t, strings.Contains(answer, "\x00"+path+"\x00filter\x00lfs\x00"), tracks(top, inD, path), "%s by %q", path, files)
		}
	}
}

func TestADirectorysAttributesDoNotReachItsSibling(t *testing.T) {
	top := lfs.Attributes{}.With("", []byte("*.a filter=lfs\n*.b filter=lfs\n*.c filter=lfs"))
	first := top.With("d/", []byte("*.bin filter=lfs"))
	top.With("e/", []byte("*.iso filter=lfs"))

	assert.True(t, first.Tracks("d/a.bin"))
	assert.False(t, first.Tracks("d/a.iso"))
}

// FuzzAttributes also checks that a last line outranks whatever came before it.
func FuzzAttributes(f *testing.F) {
	for i, files := range attributeFiles {
		top, inD := spelledOut(files)
		f.Add(top, inD, paths[i%len(paths)])
	}
	f.Fuzz(func(t *testing.T, top, inD, path string) {
		tracks(top, inD, path)
		require.True(t, tracks(top, inD+"\n** filter=lfs", "d/"+path))
		require.False(t, tracks(top, inD+"\n* -filter", "d/"+path))
	})
}
