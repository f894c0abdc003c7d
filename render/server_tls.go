package render

import (
	"cmp"
	"errors"
	"path"
	"slices"

	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/worker"
)

// ServerTLS is how to reach servers over TLS.
type ServerTLS struct {
	// Name is the server name to ask for, and to verify.
	Name string
	// CAFile has the authorities to trust, or CA is their PEM. With neither, they are the system's.
	CAFile, CA string
	// Certificate is the PEM of one to show, with its key.
	Certificate string
	Insecure    bool
}

// validate allows only what needs no quoting, since these words go both into the file and over the socket.
func (t *ServerTLS) validate() error {
	switch {
	case t == nil:
		return nil
	case t.Name == "" && !t.Insecure:
		return errors.New("TLS to the endpoints needs the server name to verify")
	case t.CA != "" && (t.CAFile != "" || t.Insecure):
		return errors.New("TLS to the endpoints has a ca, which cannot go with ca_file or insecure")
	}
	return errors.Join(
		checkWord("server name", cmp.Or(t.Name, "-"), "-_."),
		checkWord("CA file", cmp.Or(t.CAFile, "-"), "-_./+=@~"),
	)
}

// pemFile is named for its content, so that a change to that is one to the config. No frontend has such a folder.
func pemFile(pem, extension string) string {
	return path.Join(worker.CertificateFolder, "@servers", worker.Digest(pem)+extension)
}

func (t *ServerTLS) certificateFile() string { return pemFile(t.Certificate, ".pem") }

func (t *ServerTLS) caFile(g Global) string {
	if t.CA != "" {
		return path.Join(g.Dir, pemFile(t.CA, ".ca"))
	}
	return cmp.Or(t.CAFile, "@system-ca")
}

// files returns the files that must be written for the settings, which may be nil.
func (t *ServerTLS) files() (files []File) {
	if t != nil && t.CA != "" {
		files = append(files, File{Name: pemFile(t.CA, ".ca"), Data: []byte(t.CA), Secret: true})
	}
	if t != nil && t.Certificate != "" {
		files = append(files, File{Name: t.certificateFile(), Data: []byte(t.Certificate), Secret: true})
	}
	return files
}

func serverTLSFiles(backends []*rendered) (files []File) {
	for _, b := range backends {
		files = append(files, b.Pool.ServerTLS.files()...)
	}
	name := func(f File) string { return f.Name }
	return slices.CompactFunc(sorted(files, name), func(a, b File) bool { return a.Name == b.Name })
}

// loadTLSFiles names the authorities even if there is no server, since "add server" can use only a file that is loaded already.
func (s *section) loadTLSFiles(g Global, t *ServerTLS) {
	if t != nil && !t.Insecure {
		s.add(&parsers.DefaultServer{}, types.DefaultServer{Params: serverWords("ca-file " + t.caFile(g))})
	}
}
