package fleet_test

import (
	"testing"

	"gitsnap/internal/mirror/mirrortest"
)

func TestMain(m *testing.M) { mirrortest.Main(m) }
