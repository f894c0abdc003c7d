package docker

import (
	"context"
	"fmt"
	"os"
	"regexp"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// ownFiles matches the mounts by which an engine gives a container its network's files. They are
// the only place where a process finds the id. With network_mode: container, that is the other's, whose networks it has.
var ownFiles = regexp.MustCompile(`/([0-9a-f]{64})/(?:userdata/)?(?:hostname|hosts|resolv\.conf) /etc/`)

// ownContainer returns the container that this process runs in. It is nil unless the engine has that, in a network of its own.
func ownContainer(ctx context.Context, engine client.APIClient) (*container.InspectResponse, error) {
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	match := ownFiles.FindSubmatch(mounts)
	if match == nil {
		return nil, nil
	}
	result, err := engine.ContainerInspect(ctx, string(match[1]), client.ContainerInspectOptions{})
	switch own := result.Container; {
	case errdefs.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("inspect lbctl's own container: %w", err)
	case !isComplete(own) || own.HostConfig.NetworkMode.IsHost():
		return nil, nil
	default:
		return &own, nil
	}
}
