package daemontest

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

// TakePort holds a port on loopback until the test's end.
func TakePort(t *testing.T) net.Listener {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

// FreeAddress is one on loopback.
func FreeAddress(t *testing.T) string {
	socket := TakePort(t)
	require.NoError(t, socket.Close())
	return socket.Addr().String()
}

// AskHTTP returns the status 0 if there is no answer.
func AskHTTP(method, url, token string, roots *x509.CertPool) (status int, body string) {
	request, _ := http.NewRequest(method, url, nil)
	request.Header.Set("X-Gitlab-Token", token)
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}
	answer, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer answer.Body.Close()
	content, _ := io.ReadAll(answer.Body)
	return answer.StatusCode, string(content)
}

// AwaitListener waits for a state, and an error that contains fault.
func (m *Master) AwaitListener(name, state, fault string) {
	m.T.Helper()
	gittest.Eventually(m.T, fmt.Sprintf("the %s listener to be %s %s", name, state, fault), func() bool {
		found := Call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil).Listeners[name]
		return found.State == state && strings.Contains(found.Error, fault)
	})
}
