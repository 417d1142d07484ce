package composer_test

import (
	"testing"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestMain(m *testing.M) { mirrortest.Main(m) }

type files = gittest.Files

// composed is a config with submodules and lfs: true.
const composed = "gitsnap_submodules: true\ngitsnap_lfs: true\ngitfs_update_interval: 3600\ngit_pillar_update_interval: 3600\ngitfs_remotes: [%[1]q]\n"

const byDefault = "gitsnap_poll: false\ngitfs_remotes: [%[1]q]\n"
