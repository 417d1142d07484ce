package bridge

import (
	"crypto/sha256"
	"fmt"
)

// RefusalFile names the file, beside the socket, in which a shim leaves the reason why it refused a minion.
// It outlasts every process, so the run fails at its next request whatever was down. Until then the minion gets no ticket's answer.
func RefusalFile(minion string) string {
	return fmt.Sprintf("%x.refused", sha256.Sum256([]byte(minion)))
}
