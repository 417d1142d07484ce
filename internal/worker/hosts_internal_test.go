package worker

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/giturl"
)

func TestNoMoreLoginsAreUnderWayThanSSHDTakesByDefault(t *testing.T) {
	hosts := newHosts()
	host := Host{transport: giturl.SSH, name: "git.example.com"}
	for range 10 {
		_, err := hosts.WaitFor(context.Background(), host)
		assert.NoError(t, err)
	}

	slots := hosts.inUse[host].slots
	assert.Equal(t, cap(slots), len(slots))
}
