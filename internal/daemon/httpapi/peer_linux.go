package httpapi

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"unicode"
)

// peer names the user and process at the other end of a socket, as the kernel knows them.
func peer(conn *net.UnixConn) string {
	var cred *syscall.Ucred
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			cred, _ = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
		})
	}
	if cred == nil {
		return "a local user"
	}
	uid := strconv.FormatUint(uint64(cred.Uid), 10)
	name := "uid " + uid
	if u, err := user.LookupId(uid); err == nil {
		name = u.Username
	}
	program, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", cred.Pid))
	printable := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, string(program))
	return fmt.Sprintf("%s (%s)", name, strings.TrimSpace(fmt.Sprintf("%s pid %d", printable, cred.Pid)))
}
