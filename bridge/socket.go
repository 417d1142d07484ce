package bridge

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// The kernel's sun_path holds 108 bytes, with a final NUL.
const maxSocketPath = 107

// Listen binds a unix socket at a path of any length. Closing the listener
// leaves the file, which by then may be a successor's.
func Listen(socket string) (*net.UnixListener, error) {
	listener, err := viaShortPath(socket, func(address *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix("unix", address)
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

// viaShortPath reaches a socket whose path is too long through a descriptor of its directory.
func viaShortPath[T any](socket string, use func(*net.UnixAddr) (*T, error)) (*T, error) {
	if len(socket) > maxSocketPath {
		dir, err := os.Open(filepath.Dir(socket))
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		socket = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(socket))
	}
	return use(&net.UnixAddr{Net: "unix", Name: socket})
}

// Peer is the process at the other end of a connection, as the kernel knows it.
type Peer struct{ PID, UID int }

// HasHungUp reports whether the other end is closed, without a wait and without taking what it has sent.
func HasHungUp(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	isClosed := false
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
			isClosed = n == 0 && err == nil || errors.Is(err, syscall.ECONNRESET)
		})
	}
	return isClosed || err != nil
}

// PeerOf asks the kernel who is connected.
func PeerOf(conn *net.UnixConn) (Peer, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return Peer{}, err
	}
	var credentials *syscall.Ucred
	var sockoptErr error
	err = raw.Control(func(fd uintptr) {
		credentials, sockoptErr = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err := errors.Join(err, sockoptErr); err != nil {
		return Peer{}, fmt.Errorf("identify peer: %w", err)
	}
	return Peer{PID: int(credentials.Pid), UID: int(credentials.Uid)}, nil
}
