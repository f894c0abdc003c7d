package e2e

import (
	"fmt"
	"os/exec"
	"slices"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

// LaunchReleased starts a release's program as the daemon.
func (s *Site) LaunchReleased(release string) {
	cmd := exec.Command(release, "run") //nolint:noctx // Launch ends it
	cmd.Dir = s.Dir
	s.Daemon = testbed.Launch(s.T, cmd)
}

// StartReleased is LaunchReleased, and waits until the daemon is ready.
func (s *Site) StartReleased(release string) {
	s.T.Helper()
	s.LaunchReleased(release)
	testbed.Eventually(s.T, "the release is ready", func() bool { return s.Status().Ready })
}

// ApplyShop gives the owner "team" a service with some more keys, on a route for /admin or on itself.
func (s *Site) ApplyShop(code int, app *testbed.App, onRoute, onService string) string {
	s.T.Helper()
	testbed.Write(s.T, s.Path("shop.yaml"), fmt.Sprintf(`services:
  - {name: shop, health: {type: none}, endpoints: [{id: a, address: %q}], routes: [{}, {path: /admin, %s}], %s}`,
		app.Address, onRoute, onService))
	return s.Run(code, "apply", "-f", "shop.yaml", "--owner", "team")
}

// AllAreLive reports whether a fleet has so many members, and all are in touch.
func AllAreLive(f *fleet.Status, n int) bool {
	isLost := func(m fleet.MemberStatus) bool { return !m.Live }
	return f != nil && f.Error == "" && len(f.Members) == n && !slices.ContainsFunc(f.Members, isLost)
}
