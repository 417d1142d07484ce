package daemon_test

import (
	"context"
	"os"
	"testing"
	"time"

	"gitsnap/internal/daemon"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/mirror/mirrortest"
)

// TestMain lets the test binary stand in for gitsnap as a worker, and as a daemon that can be killed.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "daemon" {
		mirrortest.Main(m)
		return
	}
	options := daemontest.OptionsIn(os.Args[2])
	options.CollectEvery = 20 * time.Millisecond // so that kills land in collections too
	options.Retention.Store = time.Hour          // or the store would go before a slow test has connected
	if err := daemon.Run(context.Background(), options); err != nil {
		panic(err)
	}
}
