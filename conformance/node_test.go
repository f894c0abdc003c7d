package conformance

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/wake"
)

const nodeName = "stand-in"

// A node plays the part of the scheduler and the kubelet, so that no image is needed. Each pod of the suite's
// echo server is that program, built from the suite's source, in a network namespace of its own.
type node struct {
	t      *testing.T
	client kubernetes.Interface
	pods   map[types.UID]*pod
}

type pod struct {
	host    testbed.Host
	process *testbed.Process
}

func startNode(t *testing.T, client kubernetes.Interface) {
	testbed.Bridge(t, "10.50.0.1")
	n := &node{t: t, client: client, pods: map[types.UID]*pod{}}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context())) // the suite deletes pods as it cleans up
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	t.Cleanup(cancel)
	running.Go(func() {
		for wake.Pause(ctx, 200*time.Millisecond) {
			list, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
			if err != nil {
				continue
			}
			for i := range list.Items {
				_ = n.tend(ctx, &list.Items[i]) // the next pass tries again, as when a Secret is yet to come
			}
		}
	})
}

// tend takes a pod one step on.
func (n *node) tend(ctx context.Context, p *corev1.Pod) error {
	pods := n.client.CoreV1().Pods(p.Namespace)
	switch running := n.pods[p.UID]; {
	case p.DeletionTimestamp != nil:
		if running != nil && running.process != nil {
			running.process.Kill()
		}
		return pods.Delete(ctx, p.Name, *metav1.NewDeleteOptions(0))
	case p.Spec.NodeName == "":
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Target: corev1.ObjectReference{Name: nodeName}}
		return pods.Bind(ctx, binding, metav1.CreateOptions{})
	case running == nil:
		return n.start(ctx, p)
	case p.Status.Phase != corev1.PodRunning && running.listens():
		p.Status.Phase = corev1.PodRunning
		p.Status.PodIP = running.host.IP
		p.Status.PodIPs = []corev1.PodIP{{IP: running.host.IP}}
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		_, err := pods.UpdateStatus(ctx, p, metav1.UpdateOptions{})
		return err
	default:
		return nil
	}
}

func (p *pod) listens() bool {
	if p.process == nil {
		return true
	}
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(context.Background(), "tcp", p.host.IP+":3000")
	return err == nil && conn.Close() == nil
}

// start runs nothing for another image, such as the DNS server that is there for tests of UDP.
func (n *node) start(ctx context.Context, p *corev1.Pod) error {
	container := p.Spec.Containers[0]
	started := &pod{host: testbed.Host{IP: fmt.Sprintf("10.50.%d.%d", 1+len(n.pods)/250, 1+len(n.pods)%250)}}
	if strings.Contains(container.Image, "echo-basic") {
		root, err := n.writeVolumes(ctx, p)
		if err != nil {
			return err
		}
		started.host = testbed.NewHost(n.t, started.host.IP)
		command := started.host.In(testbed.Root(".tools/echo-basic"))
		cmd := exec.Command(command[0], command[1:]...) //nolint:noctx // Launch ends it
		cmd.Env = environment(p, root)
		started.process = testbed.Launch(n.t, cmd)
	}
	n.pods[p.UID] = started
	return nil
}

// environment returns a pod's variables, with each path moved under a root.
func environment(p *corev1.Pod, root string) (list []string) {
	fields := map[string]string{"metadata.name": p.Name, "metadata.namespace": p.Namespace}
	for _, v := range p.Spec.Containers[0].Env {
		if v.ValueFrom != nil {
			v.Value = fields[v.ValueFrom.FieldRef.FieldPath]
		} else if path.IsAbs(v.Value) {
			v.Value = root + v.Value
		}
		list = append(list, v.Name+"="+v.Value)
	}
	return list
}

// writeVolumes returns the root under which a pod's files are.
func (n *node) writeVolumes(ctx context.Context, p *corev1.Pod) (string, error) {
	root := testbed.Dir(n.t)
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		i := slices.IndexFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		files, err := n.filesOf(ctx, p.Namespace, p.Spec.Volumes[i])
		if err != nil {
			return "", err
		}
		if err := os.MkdirAll(root+mount.MountPath, 0o700); err != nil {
			return "", err
		}
		for name, text := range files {
			testbed.Write(n.t, path.Join(root, mount.MountPath, name), text)
		}
	}
	return root, nil
}

func (n *node) filesOf(ctx context.Context, namespace string, v corev1.Volume) (map[string]string, error) {
	files := map[string]string{}
	if v.Secret != nil {
		secret, err := n.client.CoreV1().Secrets(namespace).Get(ctx, v.Secret.SecretName, metav1.GetOptions{})
		for _, item := range v.Secret.Items {
			files[item.Path] = string(secret.Data[item.Key])
		}
		return files, err
	}
	configMap, err := n.client.CoreV1().ConfigMaps(namespace).Get(ctx, v.ConfigMap.Name, metav1.GetOptions{})
	for _, item := range v.ConfigMap.Items {
		files[item.Path] = configMap.Data[item.Key]
	}
	return files, err
}
