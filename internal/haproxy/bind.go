package haproxy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// TestBind implements [Host].
func (*Files) TestBind(address netip.AddrPort, ours []netip.AddrPort) error {
	var overlapping netip.AddrPort
	for _, h := range ours {
		if h == address {
			return nil
		}
		if h.Port() == address.Port() && (h.Addr().IsUnspecified() || address.Addr().IsUnspecified()) {
			overlapping = h
		}
	}
	// Beside a socket of its own, HAProxy binds with SO_REUSEPORT. We can do the same only if we are its user.
	err := tryBind(address, overlapping.IsValid())
	taken := errors.Is(err, syscall.EADDRINUSE)
	if taken && overlapping.IsValid() {
		taken = tryBind(overlapping, true) == nil // or else what is in the way may be HAProxy itself
	}
	if taken || errors.Is(err, syscall.EADDRNOTAVAIL) {
		words := err.Error()
		return fmt.Errorf("cannot bind socket (%s) for [%s]", strings.ToUpper(words[:1])+words[1:], address)
	}
	return nil // after any other error, HAProxy may have rights that we lack
}

// tryBind binds an address and lets it go. It never listens, so it takes no
// connection from HAProxy, and is not in HAProxy's way if a child process inherits it.
func tryBind(address netip.AddrPort, shared bool) error {
	family := unix.AF_INET6
	var target unix.Sockaddr = &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
	if address.Addr().Is4() {
		family = unix.AF_INET
		target = &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	if shared {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
	}
	return unix.Bind(fd, target)
}
