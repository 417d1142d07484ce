package lfs_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/git/lfs"
	"gitsnap/internal/gittest"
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
	{"[attr]big LFS\n*.bin big\na.bin -big\nb.bin big=no", "a.bin !big"},
	{"[attr]binary LFS\n[attr]big LFS\n[attr]big -text\na.bin binary\nb.bin big"},
	{"/d[[:punct:]]a.bin LFS\n/e[+-9]a.bin LFS\n/d[/]a.txt LFS\n[b-a].bin LFS"},
	{"a.bin LFS # a comment, which git takes for a bad name\nb.bin LFS"},
	{"*.bin LFS", "*.bin -filter\n/e/a.bin LFS"},
	{"[attr]big LFS", "[attr]own LFS\n*.txt own\na.bin big"},
	{"", "/a.bin LFS\ne/** LFS\nd/a.txt LFS"},
}

func tracker(top, inD string) func(path string) bool {
	atTop := lfs.Attributes{}.With("", []byte(top))
	below := atTop.With("d/", []byte(inD))
	return func(path string) bool {
		if strings.HasPrefix(path, "d/") {
			return below.Tracks(path)
		}
		return atTop.Tracks(path)
	}
}

func spelledOut(files [2]string) (top, inD string) {
	return strings.ReplaceAll(files[0], "LFS", "filter=lfs"), strings.ReplaceAll(files[1], "LFS", "filter=lfs")
}

// checkAgainstGit returns how many paths git tracks by these files.
func checkAgainstGit(t *testing.T, repo *gittest.Repo, checkout string, files [2]string) int {
	t.Helper()
	top, inD := spelledOut(files)
	require.NoError(t, os.MkdirAll(filepath.Join(checkout, "d"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(checkout, ".gitattributes"), []byte(top), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(checkout, "d/.gitattributes"), []byte(inD), 0o600))
	answer := "\x00" + repo.Pipe(strings.Join(paths, "\x00"), "-C", checkout, "--work-tree=.", "check-attr", "--stdin", "-z", "filter")
	tracks := tracker(top, inD)
	for _, path := range paths {
		assert.Equal(t, strings.Contains(answer, "\x00"+path+"\x00filter\x00lfs\x00"), tracks(path), "%s by %q", path, files)
	}
	return strings.Count(answer, "\x00lfs\x00")
}

func TestAttributesMeanWhatTheyDoToGit(t *testing.T) {
	repo, checkout := gittest.NewRepo(t, nil), t.TempDir()
	for _, files := range attributeFiles {
		assert.Positive(t, checkAgainstGit(t, repo, checkout, files), "%q", files)
	}
}

// Some versions of git let two stars span directories after a plain prefix, against their own manual.
var dependsOnTheVersion = regexp.MustCompile(`^[^*?[]*[^*?[/]\*\*`)

func TestGeneratedAttributesMeanWhatTheyDoToGit(t *testing.T) {
	repo, checkout, random := gittest.NewRepo(t, nil), t.TempDir(), rand.New(rand.NewPCG(1, 1))
	some := func(most int, separator, choices string) string {
		all, picked := strings.Fields(choices), make([]string, 1+random.IntN(most))
		for i := range picked {
			picked[i] = all[random.IntN(len(all))]
		}
		return strings.Join(picked, separator)
	}
	file := func() (content string) {
		for range 8 {
			bracket := "[" + some(4, "", `a b d . / ! ^ - - ] \] \- + 9 [:punct:] [:alpha:] [:nothing:] [`) + "]"
			pattern := some(3, "", "* * * ** ? / / d d/ e/ a .bin a.bin "+bracket+" "+bracket)
			if random.IntN(4) == 0 || dependsOnTheVersion.MatchString(pattern) {
				pattern = "[attr]" + some(1, "", "big huge binary filter")
			}
			content += pattern + " " + some(2, " ", "LFS LFS LFS -filter filter big big -big big=1 huge !huge binary text no/name") + "\n"
		}
		return content
	}
	tracked := 0
	for range 300 {
		tracked += checkAgainstGit(t, repo, checkout, [2]string{file(), file()})
	}
	assert.Greater(t, tracked, 300)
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
		tracker(top, inD)(path)
		require.True(t, tracker(top, inD+"\n** filter=lfs")("d/"+path))
		require.False(t, tracker(top, inD+"\n* -filter")("d/"+path))
	})
}
