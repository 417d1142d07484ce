package verify_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
	"gitsnap/internal/process"
)

const validated = "gitsnap_poll: false\ngitfs_remotes: [%q]\ngitsnap_validate: %q\n"

func TestValidateRunsOncePerCommitUnlessAskedAgain(t *testing.T) {
	t.Parallel()
	repo, dir := gittest.NewRepo(t, files{"f": "1"}), t.TempDir()
	command := `echo "$GITSNAP_COMMIT $GITSNAP_REMOTE $(cat "$GITSNAP_DIR/f")" >> ` + dir + "/runs; test -e " + dir + "/mended"
	m := mirrortest.Serve(t, validated, repo.Path, command)
	run := repo.Head() + " " + repo.Path + " 1\n"

	m.Update()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "mended"), nil, 0o600))
	assert.Equal(t, mirrortest.Failed, m.Update().Result)
	assert.Equal(t, run, gittest.Content(t, dir, "runs"))

	m.Update()
	require.NoError(t, m.Verifier.CheckTips(true).Wait())
	repo.Git("tag", "-a", "-m", "v1", "v1", "master")
	repo.Git("branch", "dev", "master")
	m.Update()
	require.NoError(t, m.Verifier.CheckTips(true).Wait())
	assert.Equal(t, "1", m.Read("base", "f"))
	assert.Equal(t, "1", m.Read("v1", "f"))
	assert.Equal(t, run+run, gittest.Content(t, dir, "runs"))
}

func TestValidateEndsAtItsDeadlineWithItsChildren(t *testing.T) {
	t.Parallel()
	m := mirrortest.Serve(t, validated+"gitsnap_validate_timeout: 2", gittest.NewRepo(t, files{"f": "1"}).Path, "sleep 600 & echo $!; wait")

	outcome := m.Update()

	assert.Contains(t, outcome.Error, "did not finish within the validate_timeout of 2s")
	pid, err := strconv.Atoi(outcome.ValidateOutput["master"])
	require.NoError(t, err)
	child, _ := process.Find(pid)
	gittest.Eventually(t, "the child to end", func() bool { return !child.Running() })
}

func TestALongOutputKeepsBothEndsAndNoControlCharacters(t *testing.T) {
	t.Parallel()
	m := mirrortest.Serve(t, validated, gittest.NewRepo(t, files{"f": "1"}).Path, `printf 'first\033[2J'; seq 100000; echo last >&2; false`)

	output := m.Update().ValidateOutput["master"]

	assert.Less(t, len(output), 5000)
	assert.True(t, strings.HasPrefix(output, "first?[2J1\n") && strings.HasSuffix(output, "100000\nlast"), output)
}

func TestValidateSeesEachLFSFileBeforeItIsServed(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	repo, url := forge.Add("states.git", files{
		".gitattributes": gittest.TracksBin, "f": "1", "a.bin": forge.Upload("good"), "late.bin": gittest.Pointer("fine"),
	})
	repo.Commit("dev", files{".gitattributes": gittest.TracksBin, "a.bin": forge.Upload("good"), "late.bin": gittest.Pointer("bad")})
	m := mirrortest.Serve(t, "gitsnap_poll: false\ngitfs_remotes: [%q]\ngitsnap_validate: grep -q good a.bin && ! grep -E 'bad|oid' *.bin", url)
	require.Empty(t, m.Update().Error)
	assert.Equal(t, "1", m.Read("base", "f"))

	forge.Upload("fine")
	forge.Upload("bad")

	assert.Contains(t, m.Update().Error, "validate failed")
	assert.Equal(t, "fine", m.Read("base", "late.bin"))
	assert.Contains(t, m.FileRefusal("dev", "late.bin"), "has not passed validate")
}
