package e2e

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

// OpenToNobody gives the site's folder to the user nobody, and puts there a copy of lbctl that this user can run.
func (s *Site) OpenToNobody() (program string, credential *syscall.Credential) {
	if os.Geteuid() != 0 {
		testbed.Missing(s.T, "this needs root")
	}
	credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	self, _ := exec.LookPath("lbctl")
	testbed.Command(s.T, "install", "-m", "755", self, s.Path("lbctl"))
	testbed.Command(s.T, "chown", "-R", "nobody", s.Dir)
	return s.Path("lbctl"), credential
}

// WriteRootOnlyCertificate returns the path of a certificate that only root can read.
func (s *Site) WriteRootOnlyCertificate() string {
	path := s.Path("private", "site.pem")
	require.NoError(s.T, os.Mkdir(s.Path("private"), 0o700))
	testbed.Command(s.T, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=x",
		"-keyout", path+".key", "-out", path)
	testbed.Write(s.T, path, testbed.Read(s.T, path)+testbed.Read(s.T, path+".key"))
	return path
}

// CrashHAProxy kills the one that the daemon has started.
func (s *Site) CrashHAProxy() (master int) {
	master = s.Status().HAProxy.Master
	require.Greater(s.T, master, 1)
	require.NoError(s.T, syscall.Kill(-master, syscall.SIGKILL))
	return master
}

// AwaitOtherMaster waits until HAProxy runs under another master than the old one.
func (s *Site) AwaitOtherMaster(old int) {
	testbed.Eventually(s.T, "there is a new HAProxy", func() bool {
		status := s.Status()
		return status.Ready && status.HAProxy.Master != old
	})
}
