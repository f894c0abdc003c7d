package render

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/worker"
)

// TLS is a frontend's certificates.
type TLS struct {
	// Default is for a client whose server name no other has. Its Hosts are ignored.
	Default      Certificate
	Certificates []Certificate
}

// Certificate is a chain with its private key.
type Certificate struct {
	// ID is letters and digits that change whenever PEM or Hosts do.
	ID  string
	PEM string
	// Hosts are the server names that get it. No two certificates with one kind of key may share one.
	// A name after "!" is one that this certificate's wildcards pass over.
	Hosts []string
}

// maxPayload is the most that a command can carry on every version.
const maxPayload = 14000

// The default certificate has a file of its own, since HAProxy cannot delete the first of a list.
const defaultCertificate = "default.pem"

func certificateID(c Certificate) string { return c.ID }

func (t *TLS) validate(g Global) error {
	if t == nil {
		return nil
	}
	if strings.ContainsAny(g.Dir, " #") {
		return fmt.Errorf("folder %.300q has a space or a #, which HAProxy cannot take in a list of certificates", g.Dir)
	}
	for _, c := range append([]Certificate{t.Default}, t.Certificates...) {
		err := checkWord("certificate id", c.ID, "-")
		for _, host := range c.Hosts {
			name := strings.TrimPrefix(strings.TrimPrefix(host, "!"), "*.")
			err = cmp.Or(err, checkWord("certificate host", name, "-_."))
		}
		// A blank line would end the payload, and the rest would run as commands.
		if strings.Contains("\n"+c.PEM, "\n\n") || strings.Contains(c.PEM, "\r") {
			err = cmp.Or(err, errors.New("a certificate's PEM has a blank line or a carriage return"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g Global) certificatePath(frontend, name string) string {
	return path.Join(g.Dir, worker.CertificateFile(frontend, name))
}

func (c Certificate) listLine(g Global, frontend string) string {
	return g.certificatePath(frontend, c.ID+".pem") + " " + strings.Join(c.Hosts, " ") + "\n"
}

func (f Frontend) certificateFiles(g Global) []File {
	if f.TLS == nil {
		return nil
	}
	files := []File{{Name: worker.CertificateFile(f.Name, defaultCertificate), Data: []byte(f.TLS.Default.PEM), Secret: true}}
	list := []byte(g.certificatePath(f.Name, defaultCertificate) + " !*\n")
	for _, c := range sorted(f.TLS.Certificates, certificateID) {
		files = append(files, File{Name: worker.CertificateFile(f.Name, c.ID+".pem"), Data: []byte(c.PEM), Secret: true})
		list = append(list, c.listLine(g, f.Name)...)
	}
	if f.ClientCA != "" {
		files = append(files, File{Name: f.clientCAFile(), Data: []byte(f.ClientCA), Secret: true})
	}
	return slices.Insert(files, 0, File{Name: worker.CertificateFile(f.Name, "list"), Data: list})
}

// clientCAFile is named for its content, so that a change to that is one to the config.
func (f Frontend) clientCAFile() string {
	return worker.CertificateFile(f.Name, "clients-"+worker.Digest(f.ClientCA)+".ca")
}

// separateSessions turns off the cache of TLS sessions if any frontend asks for a certificate. All frontends
// share it, so a session from one could be resumed on another, unchecked. Tickets are each frontend's own, and still work.
func (s *section) separateSessions(frontends []Frontend) {
	if slices.ContainsFunc(frontends, func(f Frontend) bool { return f.ClientCA != "" }) {
		s.open("global", "")
		s.set("tune.ssl.cachesize", "0")
	}
}

// certificates adds before it deletes, so that a host is never without one during a renewal.
func (p *Plan) certificates(old, f Frontend) {
	if old.TLS == nil || f.TLS == nil {
		return
	}
	g := p.to.Global
	list := escape.Socket(worker.CertificateList(g.Dir, f.Name))
	send := func(line, payload string, mayFail bool) {
		p.Commands = append(p.Commands, Command{Line: line, Payload: payload, MayFail: mayFail, Frontend: f.Name})
	}
	fits := func(c Certificate) bool {
		if max(len(c.PEM), len(c.listLine(g, f.Name))) > maxPayload {
			p.Reload = append(p.Reload, "a certificate of frontend "+f.Name+" is too large for the socket")
			return false
		}
		return true
	}
	load := func(file string, c Certificate) {
		send("set ssl cert "+file, c.PEM, false)
		send("commit ssl cert "+file, "", false)
		send("abort ssl cert "+file, "", true) // or, had the commit failed, the next would go into this one
	}
	if old.TLS.Default.ID != f.TLS.Default.ID && fits(f.TLS.Default) {
		load(escape.Socket(g.certificatePath(f.Name, defaultCertificate)), f.TLS.Default)
	}
	var gone []string
	for was, c := range pairs(old.TLS.Certificates, f.TLS.Certificates, certificateID) {
		if c == nil {
			gone = append(gone, escape.Socket(g.certificatePath(f.Name, was.ID+".pem")))
		} else if was == nil && fits(*c) {
			file := escape.Socket(g.certificatePath(f.Name, c.ID+".pem"))
			send("new ssl cert "+file, "", true)
			load(file, *c)
			send("add ssl crt-list "+list, c.listLine(g, f.Name), false)
		}
	}
	for _, file := range gone {
		if len(p.Reload) == 0 { // its successor may be waiting for that
			send("del ssl crt-list "+list+" "+file, "", false)
			send("del ssl cert "+file, "", true)
		}
	}
}
