//go:build !linux

package httpapi

import "net"

func peer(*net.UnixConn) string { return "a local user" }
