package mirror

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/worker"
)

func TestBackoff(t *testing.T) {
	for _, test := range []struct {
		reason         worker.Reason
		failures       int
		interval, want time.Duration
	}{
		{worker.Transient, 1, time.Minute, 2 * time.Second},
		{worker.Transient, 3, time.Minute, 8 * time.Second},
		{worker.Transient, 1000, time.Second, time.Minute},
		{worker.Transient, 1000, time.Hour, time.Hour},
		{worker.Rejected, 1, time.Minute, 2 * time.Minute},
		{worker.Rejected, 1000, time.Minute, 15 * time.Minute},
		{worker.Rejected, 1, time.Hour, time.Hour},
	} {
		pause := backoff(test.reason, test.failures, test.interval)
		assert.GreaterOrEqual(t, pause, test.want, "%+v", test)
		assert.Less(t, pause, test.want*6/5, "%+v", test)
	}
}
