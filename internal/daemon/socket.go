package daemon

import (
	"net"
	"os"
	"syscall"
)

// blocking returns the connection as a file whose reads wait in the kernel. A request then wakes the very
// thread that answers it, where Go's poller would hand it from thread to thread at twice the cost.
func blocking(conn *net.UnixConn) (*os.File, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied uintptr
	var errno syscall.Errno
	if err := raw.Control(func(fd uintptr) {
		copied, _, errno = syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_DUPFD_CLOEXEC, 0)
	}); err != nil {
		return nil, err
	}
	if errno != 0 {
		return nil, errno
	}
	_ = syscall.SetNonblock(int(copied), false) // or else the poller serves it after all
	return os.NewFile(copied, "client"), conn.Close()
}

// hangUp ends a read or write that is waiting, which closing the file would not.
func hangUp(file *os.File) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
}
