package fault

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBackoff(t *testing.T) {
	for _, test := range []struct {
		reason         Reason
		failures       int
		interval, want time.Duration
	}{
		{Transient, 1, time.Minute, 2 * time.Second},
		{Transient, 3, time.Minute, 8 * time.Second},
		{Transient, 1000, time.Second, time.Minute},
		{Transient, 1000, time.Hour, time.Hour},
		{Rejected, 1, time.Minute, 2 * time.Minute},
		{Rejected, 1000, time.Minute, 15 * time.Minute},
		{Rejected, 1, time.Hour, time.Hour},
	} {
		pause := test.reason.Backoff(test.failures, test.interval)
		assert.GreaterOrEqual(t, pause, test.want, "%+v", test)
		assert.Less(t, pause, test.want*6/5, "%+v", test)
	}
}
