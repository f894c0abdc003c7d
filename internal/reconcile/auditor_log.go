package reconcile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// checkAccessLog keeps an access log to a file going, and reports a log that goes nowhere.
func (a *auditor) checkAccessLog() error {
	path, isFile := strings.CutPrefix(a.models.running.global.AccessLog, "file:")
	if !isFile {
		return a.checkLogSocket()
	}
	if err := a.haproxy.CopyAccessLog(path); err != nil {
		return fmt.Errorf("no request is logged to %s: %w", path, err)
	}
	return nil
}

// checkLogSocket reports an access log that goes nowhere. HAProxy takes any path for a syslog socket, and drops
// what it cannot send. One that someone else runs may see other files than we do, so we cannot tell for that.
func (a *auditor) checkLogSocket() error {
	global := a.models.running.global
	if !filepath.IsAbs(global.AccessLog) || a.isAttached() {
		return nil
	}
	root := global.Confinement.Chroot
	if root == "" && global.Base != nil {
		root = global.Base.Chroot
	}
	path := filepath.Join(root, global.AccessLog)
	if info, err := os.Stat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		return nil
	}
	return fmt.Errorf("%s is not a syslog socket, so no request is logged: start syslog, or for a file write file:%s",
		path, global.AccessLog)
}
