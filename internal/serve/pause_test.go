package serve

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyWaitsThatAddUpBringAPause(t *testing.T) {
	var p pause
	wait := func() { p.follow(time.Now().Add(-time.Second)) }

	wait()
	assert.True(t, p.isOver(), "or a quiet master gives the next job the commits of a killed run")
	for range 100 {
		wait()
	}
	assert.False(t, p.isOver())
	assert.WithinDuration(t, time.Now(), p.until, 2*pauseFactor*time.Second, "waits side by side do not lengthen it")
}
