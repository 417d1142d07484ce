package view_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
)

// FuzzWalk takes a commit as lines of "path content". It holds that a list stays inside the commit and
// agrees with look-ups, and that the survey before publishing counts what the list will hold.
func FuzzWalk(f *testing.F) {
	for _, seed := range []string{
		"a/b 1\nc -> a\nd -> c/b", "up -> ..\nabs -> /etc/passwd\nf 1", "a -> b\nb -> a\nself -> .\nd/up -> ..\nd/f 1",
		"x/a -> ../y\nx/b -> ../y\ny/a -> ../z\ny/b -> ../x\nz/f 1", "d/l -> ../d/../d//./f\nd/f 1\nm -> d/f/\nn -> d/../../d",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		commit := files{}
		for line := range strings.SplitSeq(strings.ToValidUTF8(text, "?"), "\n") {
			path, content, _ := strings.Cut(line, " ")
			if !filepath.IsLocal(path) || filepath.Clean(path) != path || path == "." {
				t.Skip("ParseTree refuses such a name")
			}
			for other := range commit {
				if strings.HasPrefix(other, path+"/") || strings.HasPrefix(path, other+"/") {
					t.Skip("ParseTree refuses two entries of one name")
				}
			}
			commit[path] = content
		}
		server := world{"/a": {"heads/master": commit}}.fileserver(t, "gitfs_remotes: [/a]")
		count, err := snapshot.NewSurvey(server.memory, config.DefaultLimits, nil).Count(server.write(commit))
		if err != nil || count > 10_000 {
			t.Skip("too large")
		}
		env, err := server.Env("base")
		require.NoError(t, err)

		content, err := env[0].Content(func(warning string) {
			if strings.Contains(warning, ": not following the symlink") {
				count--
			}
		})

		require.NoError(t, err)
		require.EqualValues(t, count, len(content.Files)+len(content.Dirs)+len(content.Dangling))
		for _, file := range content.Files {
			require.True(t, filepath.IsLocal(file.Path), file.Path)
			hit, err := env.Find(file.Path)
			require.NoError(t, err)
			require.NotNil(t, hit, file.Path)
			require.Equal(t, file, hit.File)
		}
	})
}
