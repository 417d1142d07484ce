package repo_test

import (
	"testing"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestMain(m *testing.M) { mirrortest.Main(m) }

type files = gittest.Files

const bothHalves = "{gitfs_remotes: [%[1]q], ext_pillar: [[%[1]q]], gitfs_update_interval: 3600, git_pillar_update_interval: 3600}"
