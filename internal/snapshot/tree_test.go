package snapshot_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/snapshot"
)

// raw encodes entries written as "mode name".
func raw(entries ...string) []byte {
	var data []byte
	for _, entry := range entries {
		data = append(data, entry+"\x00"+strings.Repeat("i", 20)...)
	}
	return data
}

var unsafeTrees = [][]byte{
	raw("100644 .."), raw("40000 ."), raw("40000 .GIT"), raw("100644 a/b"), raw("100644 /etc"), raw("100644 "),
	raw("120000 x", "100644 y", "40000 x"), raw("160000 x", "100644 x"),
	raw("60000 device"), raw("rw- x"), raw("100644 cut")[:20], []byte("100644 no-nul"),
}

func TestParseTree(t *testing.T) {
	tree, err := snapshot.ParseTree(raw("100664 old mode", "100755 Icon\r", "160000 submodule", "040000 dir", "120000 \xe9"))
	require.NoError(t, err)

	modes := map[string]snapshot.Mode{}
	for _, entry := range tree {
		found, _ := tree.Lookup(entry.Name)
		modes[entry.Name] = found.Mode
	}
	assert.Equal(t, map[string]snapshot.Mode{
		"old mode": snapshot.ModeFile, "Icon\r": snapshot.ModeExecutable, "dir": snapshot.ModeDir, "\xe9": snapshot.ModeLink,
	}, modes)

	for _, data := range unsafeTrees {
		_, err := snapshot.ParseTree(data)
		assert.Error(t, err, "%q", data)
	}
}

func FuzzParseTree(f *testing.F) {
	for _, data := range append(unsafeTrees, raw("100644 b", "40000 a")) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tree, _ := snapshot.ParseTree(data)
		for i, entry := range tree {
			assert.Equal(t, "/top", filepath.Dir(filepath.Join("/top", entry.Name)))
			assert.True(t, i == 0 || tree[i-1].Name < entry.Name)
		}
	})
}
