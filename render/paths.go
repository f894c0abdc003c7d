package render

import (
	"fmt"
	"net/netip"
	"path"
	"path/filepath"
	"strings"

	"github.com/lbctl/lbctl/internal/worker"
)

// Names of files in [Global.Dir].
const (
	// ConfigFile is the one to give HAProxy with -f.
	ConfigFile = "haproxy.cfg"
	// AdminSocket is where the current worker takes the commands of a [Plan].
	AdminSocket = "haproxy.sock"

	stateFile = "servers.state"
	// stateFolder has a state file for each checked backend, where the user's config names the global one.
	stateFolder = "states/"
)

// maxSocketPath is the longest path of a Unix socket that HAProxy accepts.
const maxSocketPath = 97

// stateFileOf returns the name of the file that has a backend's rows. Where each
// backend must name one, they do not share it, or HAProxy would read it all for each.
func (g Global) stateFileOf(backend string, p Pool) string {
	if g.base().HasStateFile && p.Check != nil {
		return stateFolder + worker.ShortName(backend)
	}
	return stateFile
}

// plainHandoffPath returns the path of a frontend's private socket, for workers that are
// not confined. It goes by the frontend's address, to outlast a renaming.
func (g Global) plainHandoffPath(frontend netip.AddrPort) string {
	return path.Join(g.Dir, handoffSocket(frontend.String()))
}

// privatePaths returns where the master binds the private socket that a key names,
// as root and outside any chroot, and where workers connect to it from within.
func (g Global) privatePaths(key string) (outside, inside string) {
	// A socket keeps its owner through reloads, so another user needs another socket.
	c := g.confinement()
	plain := path.Join(g.Dir, handoffSocket(key+g.Confinement.User))
	name := "/lbctl-" + handoffSocket(plain)
	switch {
	case c.Chroot != "":
		return path.Join(c.Chroot, name), name
	case c.SocketDir != "":
		return path.Join(c.SocketDir, name), path.Join(c.SocketDir, name)
	default:
		return plain, plain
	}
}

// bindAddress returns the word with which a bind line names a socket. It climbs out of any prefix, which HAProxy puts in front.
func (g Global) bindAddress(socket string) string { return quote("unix@" + g.pastPrefix(socket)) }

func (g Global) pastPrefix(socket string) string {
	if prefix := g.confinement().BindPrefix; prefix != "" {
		if relative, err := filepath.Rel(prefix, socket); err == nil {
			return "/" + relative
		}
	}
	return socket
}

func (g Global) validateBindPrefix() error {
	prefix := g.confinement().BindPrefix
	if prefix == "" {
		return nil
	}
	if !path.IsAbs(prefix) || !strings.HasSuffix(prefix, "/") {
		return fmt.Errorf(`"unix-bind prefix %.300s" is not the full path of a folder that exists, `+
			`so lbctl's sockets cannot be bound`, prefix)
	}
	if socket, _ := g.privatePaths(""); len(prefix+g.pastPrefix(socket)) > maxSocketPath {
		return fmt.Errorf(`after "unix-bind prefix %.300s", the path of a socket is past the limit of %d bytes: `+
			"shorten that, or state_dir", prefix, maxSocketPath)
	}
	return nil
}

// handoffSocket is a hash, to keep the path short.
func handoffSocket(key string) string {
	return worker.Digest(key)[:8] + ".sock"
}
