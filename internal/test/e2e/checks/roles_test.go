package checks_test

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/doctor"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// A database is a kind of server, of which a test runs a primary and a replica.
type database struct {
	health lb.Health
	// start runs one at an address. For a replica, primary is the other's address.
	start func(t *testing.T, address, primary string)
	// client returns the command that sends a statement to an address.
	client func(host, port, statement string) []string
	// whoami gives the server's port. The others change its role.
	whoami, promote, demote string
	// wrong is a check that it refuses, with the words that say why.
	wrong    lb.Health
	refusing string
}

func (d database) ask(address, statement string) string {
	host, port, _ := net.SplitHostPort(address)
	words := d.client(host, port, statement)
	out, _ := exec.Command(words[0], words[1:]...).Output() //nolint:noctx // each has a timeout of its own
	return strings.TrimSpace(string(out))
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

func (d database) isAt(address, server string) bool {
	return strings.HasSuffix(d.ask(address, d.whoami), portOf(server))
}

// asUser returns a command that does not run as root, which PostgreSQL refuses.
func asUser(command ...string) []string {
	if os.Geteuid() != 0 {
		return command
	}
	return append([]string{"unshare", "--user", "--map-user=65534", "--map-group=65534"}, command...)
}

func postgres(t *testing.T) (d database) {
	testbed.Need(t, "initdb", "postgres", "pg_basebackup", "psql")
	d = database{
		health:  lb.Health{Type: lb.HealthPostgres, User: "check"},
		whoami:  "show port",
		promote: "select pg_promote()",
		demote:  "alter system set default_transaction_read_only = on; select pg_reload_conf()",
		wrong:   lb.Health{Type: lb.HealthPostgres, User: "nobody"}, refusing: "it refuses the login",
	}
	d.client = func(host, port, statements string) []string {
		words := []string{"psql", "-qAtX", "host=" + host + " port=" + port + " user=check dbname=postgres connect_timeout=10"}
		for statement := range strings.SplitSeq(statements, ";") {
			words = append(words, "-c", statement)
		}
		return words
	}
	d.start = func(t *testing.T, address, primary string) {
		data := filepath.Join(testbed.Dir(t), "data")
		create := asUser("initdb", "--no-sync", "--auth=trust", "--username=check", "--no-locale", data)
		if host, port, _ := net.SplitHostPort(primary); primary != "" {
			create = asUser("pg_basebackup", "--no-sync", "-cfast", "-R", "-h", host, "-p", port, "-U", "check", "-D", data)
		}
		testbed.Command(t, create[0], create[1:]...)
		testbed.Write(t, filepath.Join(data, "pg_hba.conf"), "host all all 127.0.0.0/8 trust\nhost replication all 127.0.0.0/8 trust\n")
		host, port, _ := net.SplitHostPort(address)
		command := asUser("postgres", "-D", data, "-h", host, "-p", port, "-k", "", "-F")
		server := testbed.StartServer(t, func() bool { return d.isAt(address, address) }, command...)
		t.Cleanup(func() { server.Signal(os.Interrupt) }) // at SIGTERM it would wait for its clients
	}
	return d
}

func mysql(program string) func(t *testing.T) database {
	return func(t *testing.T) (d database) {
		testbed.Need(t, program, "mysql")
		d = database{
			health: lb.Health{Type: lb.HealthMySQL, User: "check"},
			whoami: "select @@port", promote: "set global read_only = 0", demote: "set global read_only = 1",
		}
		d.client = func(host, port, statement string) []string {
			return []string{"mysql", "--no-defaults", "-Nsh", host, "-P", port, "-ucheck", "--connect-timeout=10", "-e", statement}
		}
		d.start = func(t *testing.T, address, primary string) {
			dir := testbed.Dir(t)
			host, port, _ := net.SplitHostPort(address)
			command := []string{program, "--no-defaults", "--user=root", "--datadir=" + filepath.Join(dir, "data")}
			if program == "mysqld" {
				testbed.Command(t, program, append(command[1:], "--initialize-insecure")...)
				testbed.Write(t, filepath.Join(dir, "init.sql"), "create user `check`;\ngrant all on *.* to `check`;\n")
				command = append(command, "--mysqlx=0", "--init-file="+filepath.Join(dir, "init.sql"))
			} else {
				require.NoError(t, os.Mkdir(filepath.Join(dir, "data"), 0o700))
				command = append(command, "--skip-grant-tables")
			}
			command = append(command, "--bind-address="+host, "--port="+port, "--socket="+filepath.Join(dir, "sock"), "--skip-name-resolve")
			testbed.StartServer(t, func() bool { return d.isAt(address, address) }, command...)
			if primary != "" {
				d.ask(address, d.demote)
			}
		}
		if program == "mysqld" {
			d.wrong, d.refusing = lb.Health{Type: lb.HealthMySQL, User: "nobody"}, "it refuses the login"
		}
		return d
	}
}

func redis(t *testing.T) (d database) {
	testbed.Need(t, "redis-server", "redis-cli")
	const password = `it's "a" #1 $PATH` //nolint:gosec // it guards nothing
	d = database{
		health: lb.Health{Type: lb.HealthRedis, Password: password},
		whoami: "config get port", promote: "replicaof no one", demote: "replicaof 127.0.0.1 1",
		wrong: lb.Health{Type: lb.HealthRedis}, refusing: "need health.password",
	}
	d.client = func(host, port, statement string) []string {
		return append([]string{"timeout", "10", "redis-cli", "-h", host, "-p", port, "-a", password}, strings.Fields(statement)...)
	}
	d.start = func(t *testing.T, address, primary string) {
		host, port, _ := net.SplitHostPort(address)
		command := []string{
			"redis-server", "--bind", host, "--port", port, "--dir", testbed.Dir(t), "--save", "",
			"--requirepass", password, "--masterauth", password, "--repl-diskless-sync-delay", "0",
		}
		if host, port, _ := net.SplitHostPort(primary); primary != "" {
			command = append(command, "--replicaof", host, port)
		}
		testbed.StartServer(t, func() bool { return d.isAt(address, address) }, command...)
	}
	return d
}

func TestTrafficFollowsThePrimaryAndAReplicaIsNoFault(t *testing.T) {
	t.Parallel()
	kinds := map[string]func(*testing.T) database{"PostgreSQL": postgres, "MySQL": mysql("mysqld"), "MariaDB": mysql("mariadbd"), "Redis": redis}
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			followThePrimary(t, kind(t))
		})
	}
}

func followThePrimary(t *testing.T, d database) {
	one, two := testbed.Address(), testbed.Address()
	d.start(t, one, "")
	d.start(t, two, one)
	service := func(name string, h lb.Health, role lb.Role) lb.Service {
		h.Role = role
		endpoints := []lb.Endpoint{{ID: "one", Address: one, Node: "one"}, {ID: "two", Address: two, Node: "two"}}
		return lb.Service{Name: name, Protocol: lb.TCP, Routes: []lb.Route{{Listener: name}}, Health: quickly(h), Endpoints: endpoints}
	}
	writes, reads := testbed.Address(), testbed.Address()
	listeners := []lb.Listener{{Name: "writes", Bind: writes, Protocol: lb.TCP}, {Name: "reads", Bind: reads, Protocol: lb.TCP}}
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{service("reads", d.health, lb.Replica)}})
	b.Put("team", service("writes", d.health, lb.Primary))
	b.Await(lb.Serving, "writes/one", "reads/two")
	b.Await(lb.Standby, "writes/two", "reads/one")
	for range 2 { // so that round robin would reach the other
		assert.True(t, d.isAt(writes, one))
	}
	assert.True(t, d.isAt(reads, two))

	open := testbed.Dial(t, writes)
	testbed.Eventually(t, "the connection has reached the primary", func() bool {
		sent, _ := b.Traffic(t.Context(), "writes")
		return sent[0].InFlight == 1
	})
	require.NoError(t, b.Reload(t.Context()))
	b.AwaitAudit()
	assert.Equal(t, lb.Standby, b.Endpoint("writes/two").State)
	assert.Empty(t, b.Status().Problems)
	findings := doctor.Examine(t.Context(), doctor.Patient{Controller: b.Controller, Status: b.Status()})
	assert.False(t, slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Fault }), "%+v", findings)

	d.ask(two, d.promote)
	d.ask(one, d.demote)
	b.Await(lb.Standby, "writes/one")
	require.NoError(t, open.SetDeadline(time.Now().Add(2*time.Second))) // sooner than a server gives up on a login
	_, err := io.Copy(io.Discard, open)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "the demoted primary's connection, in an old worker, is closed")
	b.Await(lb.Serving, "writes/two")
	assert.True(t, d.isAt(writes, two))

	if d.refusing != "" {
		b.Put("team", service("writes", d.wrong, lb.Primary))
		awaitFailure(b, "writes/two", d.refusing)
	}
}
