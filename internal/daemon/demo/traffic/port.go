package traffic

import (
	"net"
	"syscall"
)

// FreePort closes a listener so that its port can be bound again at once. Close alone
// does not: a child that is being started holds every descriptor until its exec.
func FreePort(listener net.Listener) {
	if conn, ok := listener.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
		}
	}
	_ = listener.Close()
}
