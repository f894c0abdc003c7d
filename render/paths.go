package render

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
)

// Names of files in [Global.Dir].
const (
	// ConfigFile is the one to give HAProxy with -f.
	ConfigFile = "haproxy.cfg"
	// AdminSocket is where the current worker takes the commands of a [Plan].
	AdminSocket = "haproxy.sock"

	stateFile = "servers.state"
)

// maxSocketPath is the longest path of a Unix socket that HAProxy accepts.
const maxSocketPath = 97

// MapPath returns the path of a frontend's map, which is also its name on the socket.
func (g Global) MapPath(frontend string) string {
	return path.Join(g.Dir, mapFile(frontend))
}

func mapFile(frontend string) string {
	return "maps/" + shortName(frontend) + ".map"
}

// CertificateList returns the path of a frontend's crt-list, which is also its name on the socket.
func (g Global) CertificateList(frontend string) string {
	return path.Join(g.Dir, certificateFile(frontend, "list"))
}

// CertificateFolder holds only files of [Files.Support]. Any other there is an old key, to be deleted.
const CertificateFolder = "certs"

func certificateFile(frontend, name string) string {
	return path.Join(CertificateFolder, shortName(frontend), name)
}

// shortName is for files, whose names cannot be as long as the longest frontend's.
func shortName(frontend string) string {
	if len(frontend) > 64 {
		return frontend[:64] + "-" + digest(frontend)[:8]
	}
	return frontend
}

// handoffSocket is the name of a frontend's private socket. It goes by the
// frontend's address, to outlast a renaming, and is a hash, to keep the path short.
func handoffSocket(address string) string {
	return digest(address)[:8] + ".sock"
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:8])
}
