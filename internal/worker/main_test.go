package worker_test

import (
	"testing"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestMain(m *testing.M) { mirrortest.Main(m) }

type files = gittest.Files
