package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/input/config"
)

// unitUser returns the user that systemd runs lbctl as, if this is root, who checks that unit's config.
// Root can read what that user cannot.
func unitUser(cmd *cobra.Command) string {
	if path, _ := filepath.Abs(configPath(cmd)); path != config.SystemFile || os.Geteuid() != 0 {
		return ""
	}
	name, _ := exec.CommandContext(cmd.Context(), "systemctl", "show", "--property=User", "--value", "lbctl").Output()
	return strings.TrimSpace(string(name))
}

// checkAs checks the config file in a process of another user.
func checkAs(cmd *cobra.Command, name string, noHAProxy bool) error {
	credential, err := credentialOf(name)
	if err != nil {
		return exit.Usagef("--user: %v", err)
	}
	if int(credential.Uid) == os.Geteuid() {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	path, _ := filepath.Abs(configPath(cmd))
	child := exec.CommandContext(cmd.Context(), self, "check", "--config", path, fmt.Sprint("--no-haproxy=", noHAProxy))
	child.Dir = "/"
	child.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
	out, err := child.CombinedOutput()
	if errors.As(err, new(*exec.ExitError)) {
		complaint := strings.TrimSpace(strings.TrimPrefix(string(out), "lbctl: "))
		return exit.Usagef("the user %s cannot run this config: %s", name, complaint)
	}
	return err
}

func credentialOf(name string) (*syscall.Credential, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	number := func(id string) uint32 {
		n, _ := strconv.ParseUint(id, 10, 32)
		return uint32(n)
	}
	credential := &syscall.Credential{Uid: number(account.Uid), Gid: number(account.Gid)}
	groups, err := account.GroupIds()
	for _, id := range groups {
		credential.Groups = append(credential.Groups, number(id))
	}
	return credential, err
}
