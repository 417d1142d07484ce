package daemon_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestAMessageOverTheLimitIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	t.Parallel()
	var urls []any
	for _, letter := range []string{"a", "b"} {
		half := gittest.Files{"big": strings.Repeat("0", 1<<20)}
		for i := range 10 {
			half[fmt.Sprint(strings.Repeat(letter, 60_000), "/", i)] = ""
		}
		urls = append(urls, gittest.NewRepo(t, half).Path)
	}
	m := daemontest.Serve(t, "{gitfs_remotes: [%q, %q], gitsnap_max_message_size: 1M}", urls...)

	assert.Contains(t, m.Refusal("base"), "over the limit of 1048576. Raise gitsnap_max_message_size")
	_, err := m.TryRead("base", strings.Repeat("x", 1<<20))
	require.ErrorContains(t, err, "the request is refused")
	assert.Len(t, m.Read("base", "big"), 1<<19, "a chunk is cut to fit")
}
