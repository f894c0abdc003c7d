package haproxy

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// runDir is where only root can make a socket, and every user can reach one.
const runDir = "/run"

// Confinement returns what limits the workers' reach, besides what the user's own config says.
func Confinement(g render.Global) worker.Confinement {
	var c worker.Confinement
	if g.Snippet != "" {
		s := scanner{env: map[string]string{}}
		s.scan("", "global\n"+g.Snippet)
		snippet := newBase(s.sections)
		c.Chroot = snippet.base.Chroot
		c.User = snippet.base.User
		c.BindPrefix = snippet.base.BindPrefix
	}
	base := cmp.Or(g.Base, &worker.BaseConfig{})
	chroot := cmp.Or(c.Chroot, base.Chroot, "/")
	name := cmp.Or(c.User, base.User)
	// If the workers' user cannot enter our folder, the master, which reads it, is root.
	if chroot == "/" && name != "" && isShutOut(name, g.Dir) {
		c.SocketDir = runDir
	}
	return c
}

// isShutOut reports whether a user is known to be unable to reach the files in a folder.
func isShutOut(name, dir string) bool {
	account := findAccount(name)
	if account == nil || account.Uid == "0" {
		return false
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && resolved != dir && !mayReach(account, resolved) {
		return true
	}
	return !mayReach(account, dir)
}

// findAccount takes a user's name or id, and returns nil for an unknown name.
func findAccount(name string) *user.User {
	if account, err := user.Lookup(name); err == nil {
		return account
	}
	if account, err := user.LookupId(name); err == nil {
		return account
	}
	if _, err := strconv.Atoi(name); err == nil {
		return &user.User{Uid: name} // an id needs no account
	}
	return nil
}

// mayReach ignores every group but the user's own, since HAProxy drops the others.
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
