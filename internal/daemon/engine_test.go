package daemon

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestInheritedLeasesWaitForAMasterThatIsSlowToRestart(t *testing.T) {
	holdTimeout := func(hasInherited bool, silence time.Duration) time.Duration {
		return (&engineLink{wasAttached: hasInherited, heard: time.Now().Add(-silence), timeout: time.Hour}).holdTimeout()
	}
	assert.Equal(t, time.Hour, holdTimeout(true, 2*engineTimeout))
	assert.Zero(t, holdTimeout(true, 2*time.Hour))
	assert.Zero(t, holdTimeout(false, 2*engineTimeout))
}
