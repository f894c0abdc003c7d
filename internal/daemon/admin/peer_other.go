//go:build !linux

package admin

import "net"

func peer(*net.UnixConn) string { return "a local user" }
