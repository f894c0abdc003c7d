package haproxy

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/lbctl/lbctl/render"
)

// runDir is where only root can make a socket, and every user can reach one.
const runDir = "/run"

// Confinement returns what limits the workers' reach, besides what the user's own config says.
func Confinement(g render.Global) render.Confinement {
	var c render.Confinement
	if g.Snippet != "" {
		snippet := base{proxies: map[string]string{}}
		snippet.read("", []byte("global\n"+g.Snippet+"\n"))
		c.Chroot = snippet.guest.Chroot
		c.User = snippet.guest.User
	}
	guest := cmp.Or(g.Guest, &render.Guest{})
	chroot, name := cmp.Or(c.Chroot, guest.Chroot, "/"), cmp.Or(c.User, guest.User)
	// If the workers' user cannot enter our folder, the master, which reads it, is root.
	if chroot == "/" && name != "" && isShutOut(name, g.Dir) {
		c.SocketDir = runDir
	}
	return c
}

// isShutOut reports whether a user is known to be unable to reach the files in a folder.
func isShutOut(name, dir string) bool {
	account, err := user.Lookup(name)
	if err != nil {
		account, err = user.LookupId(name)
	}
	if _, notID := strconv.Atoi(name); err != nil && notID == nil {
		account = &user.User{Uid: name}
		err = nil // an id needs no account
	}
	if err != nil || account.Uid == "0" {
		return false
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && resolved != dir && !mayReach(account, resolved) {
		return true
	}
	return !mayReach(account, dir)
}

// mayReach leaves groups out of account but for the user's own, since HAProxy drops the others.
func mayReach(account *user.User, dir string) bool {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			continue // lbctl makes it, and lets everyone through
		}
		owner, _ := info.Sys().(*syscall.Stat_t)
		enter := os.FileMode(0o001)
		if strconv.Itoa(int(owner.Uid)) == account.Uid {
			enter = 0o100
		} else if strconv.Itoa(int(owner.Gid)) == account.Gid {
			enter = 0o010
		}
		if info.Mode()&enter == 0 {
			return false
		}
	}
	return true
}
