package render

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// This file has the health checks that speak a protocol byte by byte. HAProxy's own know no role, and cannot speak gRPC.

// longestWord keeps each name within a length of one byte, which is all that the dialogues write.
const longestWord = 120

func (c *Check) validateDialogue() error {
	errs := []error{
		fault.In("health.type", valid.OneOf(c.Type, "grpc", "postgres", "mysql", "redis")),
		fault.In("health.role", valid.OneOf(c.Role, spec.Primary, spec.Replica)),
	}
	words := [][2]string{{"host", c.Host}, {"service", c.Service}, {"user", c.User}, {"database", c.Database}}
	for _, word := range words {
		if len(word[1]) > longestWord || strings.ContainsRune(word[1], 0) {
			errs = append(errs, fault.In("health."+word[0], fmt.Errorf("must have at most %d bytes, and no NUL", longestWord)))
		}
	}
	if len(c.Password) > 1000 {
		errs = append(errs, fault.In("health.password", errors.New("is longer than the limit of 1,000 bytes")))
	}
	return errors.Join(errs...)
}

// dialogue writes the check for a protocol, if it has one.
func (s *section) dialogue(p Pool) {
	c := *p.Check
	if c.Type == "" {
		return
	}
	s.option("tcp-check")
	connect := "tcp-check connect default"
	if p.ServerTLS != nil && c.Port == 0 && c.Type == "grpc" {
		connect += " alpn h2"
	}
	s.line(connect + " linger") // a reset would leave a line in the server's log
	switch c.Type {
	case "grpc":
		s.grpcCheck(c, p.ServerTLS)
	case "postgres":
		s.postgresCheck(c)
	case "mysql":
		s.mysqlCheck(c)
	default:
		s.redisCheck(c)
	}
}

// send writes a step, with a comment that says what its bytes are.
func (s *section) send(what string, data ...[]byte) {
	s.line(fmt.Sprintf("tcp-check send-binary %x # %s", slices.Concat(data...), what))
}

// await writes a step that waits for some bytes, given as a pattern for their hexadecimal.
func (s *section) await(pattern, otherwise string) {
	s.line("tcp-check expect on-error " + quote(otherwise) + " rbinary " + quote(pattern))
}

// require is await for bytes that must have come already, so that it fails at once.
func (s *section) require(pattern, otherwise string) {
	s.line("tcp-check expect min-recv 1 on-error " + quote(otherwise) + " rbinary " + quote(pattern))
}

// requireRole fails with a status of its own, by which lbctl tells a healthy server in another role from a broken one.
func (s *section) requireRole(role spec.Role, text string) {
	otherwise := quote("it is no " + string(role))
	s.line("tcp-check expect min-recv 1 error-status L7STS on-error " + otherwise + " binary " + hexOf(text))
}

func hexOf(text string) string { return fmt.Sprintf("%X", text) }

func (s *section) grpcCheck(c Check, tls *ServerTLS) {
	const data, headers, settings, endStream, endHeaders = 0, 1, 4, 1, 4
	frame := func(kind, flags, stream byte, payload []byte) []byte {
		length := binary.BigEndian.AppendUint32(nil, uint32(len(payload)))[1:] //nolint:gosec // it is short
		return slices.Concat(length, []byte{kind, flags, 0, 0, 0, stream}, payload)
	}
	scheme, authority := "http", "localhost"
	if tls != nil && c.Port == 0 {
		scheme, authority = "https", cmp.Or(tls.Name, authority)
	}
	var fields []byte
	for _, field := range [][2]string{
		{":method", "POST"}, {":scheme", scheme}, {":path", "/grpc.health.v1.Health/Check"},
		{":authority", cmp.Or(c.Host, fmt.Sprintf("%.*s", longestWord, authority))},
		{"content-type", "application/grpc"}, {"te", "trailers"},
	} {
		fields = slices.Concat(fields, []byte{0}, counted(field[0]), counted(field[1])) // HPACK's literal form
	}
	var request []byte
	if c.Service != "" {
		request = append([]byte{0x0a}, counted(c.Service)...) // protobuf's field 1
	}

	s.send("HTTP/2's preface", []byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), frame(settings, 0, 0, nil))
	for part := range slices.Chunk(frame(headers, endHeaders, 1, fields), 60) {
		s.send("POST /grpc.health.v1.Health/Check", part)
	}
	s.send("the service's name", frame(data, endStream, 1, append([]byte{0, 0, 0, 0}, counted(string(request))...)))
	// The answer is a message with a status or, for a service that is not known, just headers that end the stream.
	s.await("000000000208..|010500000001", "it gives no answer in gRPC")
	s.require("00000000020801", "its health service does not say SERVING")
}

// counted returns a short text after its length.
func counted(text string) []byte { return append([]byte{byte(len(text))}, text...) } //nolint:gosec // see longestWord

func (s *section) postgresCheck(c Check) {
	message := func(kind, body string) []byte {
		return append(binary.BigEndian.AppendUint32([]byte(kind), uint32(len(body)+4)), body...) //nolint:gosec // it is short
	}
	const version3, ready, complaint = "\x00\x03\x00\x00", "5A0000000549", "^(520000000800000000)?45"
	login := "user\x00" + cmp.Or(c.User, "postgres") + "\x00database\x00" + cmp.Or(c.Database, "postgres") + "\x00\x00"
	s.send("log in", message("", version3+login))
	if c.User == "" {
		s.require("^52", "it takes no login, or pg_hba.conf has no line for this address")
		return
	}
	s.await(ready+"|"+complaint+"|^52.{14}0[^0]", "it does not finish the login")
	s.require(ready, "it refuses the login, or asks for a password: the user needs trust in pg_hba.conf")
	if c.Role != "" {
		const query = "select 'read-only=' || current_setting('transaction_read_only')\x00"
		s.send("ask whether it is read-only", message("Q", query))
		s.await(hexOf("read-only=o")+"..", "it does not answer a query")
		s.requireRole(c.Role, "read-only="+map[spec.Role]string{spec.Primary: "of", spec.Replica: "on"}[c.Role])
	}
	s.send("log out", message("X", ""))
}

func (s *section) mysqlCheck(c Check) {
	packet := func(sequence byte, body string) []byte {
		return append([]byte{byte(len(body)), 0, 0, sequence}, body...) //nolint:gosec // see longestWord
	}
	s.require("^.{6}000A", "it does not greet as MySQL does, or has blocked this address")
	// The greeting ends with the server's way to log in. Another would cost a round of talk that a check cannot have.
	s.line(`tcp-check set-var(check.plugin) 'res.payload(0,0),hex,regsub("^.*(.{44})$","\1")'`)
	// Protocol 4.1 with plugins, a packet's greatest size, UTF-8, and then a user with no password.
	const capabilities, plugin = "\x00\x82\x08\x00" + "\x00\x00\x00\x01" + "\x21", "caching_sha2_password\x00"
	login := packet(1, capabilities+strings.Repeat("\x00", 23)+c.User+"\x00\x00"+plugin) // MariaDB's name is as long
	s.line(fmt.Sprintf("tcp-check send-binary-lf %x%%[var(check.plugin)] # log in", login[:len(login)-len(plugin)]))
	s.require("^.{6}0200", "it refuses the login: the user must have no password")
	if c.Role != "" {
		s.send("ask whether it is read-only", packet(0, "\x03select concat('ro=',@@read_only+0)"))
		s.await(hexOf("ro=")+"3.", "it does not answer a query")
		s.requireRole(c.Role, "ro="+map[spec.Role]string{spec.Primary: "0", spec.Replica: "1"}[c.Role])
	}
	s.send("log out", packet(0, "\x01"))
}

// secretStep is the comment on a line that has a password.
const secretStep = "log in, with a secret" //nolint:gosec // it is none

func (s *section) redisCheck(c Check) {
	command := func(words ...string) (text []byte) {
		words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
		text = fmt.Appendf(text, "*%d\r\n", len(words))
		for _, word := range words {
			text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(word), word)
		}
		return text
	}
	if c.Password != "" {
		s.send(secretStep, command("AUTH", c.User, c.Password))
		s.require("^"+hexOf("+OK"), "it refuses the password")
	}
	s.send("PING", command("PING"))
	s.require("^"+hexOf("+PONG"), "it does not answer PING: it may be loading, or need health.password")
	if c.Role != "" {
		s.send("INFO replication", command("INFO", "replication"))
		s.await(hexOf("repl_backlog_active"), "it does not answer INFO")
		s.requireRole(c.Role, "role:"+map[spec.Role]string{spec.Primary: "master", spec.Replica: "slave"}[c.Role])
	}
	if c.Role == spec.Replica {
		s.require(hexOf("master_link_status:up"), "it has lost its primary")
	}
}
