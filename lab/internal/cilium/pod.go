package cilium

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coldstart/lab/internal/echo"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/sandbox"
)

const podsDir = sandbox.Root + "/pods"

// PodNetwork opens the network namespace of a pod that has one. A pod and its successor may both have one for a moment, and the id * takes either.
func PodNetwork(namespace, name string, id types.UID) (*network.Namespace, error) {
	links, _ := filepath.Glob(podLink(namespace, name, id)) // No name has a pattern's characters.
	if links == nil {
		return nil, fmt.Errorf("the pod %s/%s has no network", namespace, name)
	}
	return network.Open(links[0])
}

func podLink(namespace, name string, id types.UID) string {
	return filepath.Join(podsDir, namespace+"."+name+"."+string(id))
}

// Port is where a pod listens.
type Port struct {
	Protocol string
	Number   uint16
}

// Pod is a network namespace that Cilium's CNI plugin has connected.
type Pod struct {
	Address netip.Addr

	node      *Node
	object    *corev1.Pod
	network   *network.Namespace
	listeners map[Port]io.Closer
}

// AddPod does what a container runtime does for a new pod.
func (n *Node) AddPod(ctx context.Context, object *corev1.Pod) (_ *Pod, err error) {
	p := &Pod{node: n, object: object, listeners: map[Port]io.Closer{}}
	if p.network, err = network.NewNamespace(); err != nil {
		return nil, err
	}
	var result struct {
		IPs []struct{ Address netip.Prefix }
	}
	output, err := p.call(ctx, "ADD")
	if err = cmp.Or(err, json.Unmarshal(output, &result)); err == nil && len(result.IPs) == 0 {
		err = errors.New("the CNI plugin gave no address")
	}
	if err == nil {
		p.Address = result.IPs[0].Address.Addr()
		_ = os.Remove(p.link())
		err = cmp.Or(os.MkdirAll(podsDir, 0o755), os.Symlink(p.network.Path(), p.link()))
	}
	if err != nil {
		p.Remove(ctx)
		return nil, err
	}
	return p, nil
}

func (p *Pod) link() string { return podLink(p.object.Namespace, p.object.Name, p.object.UID) }

func (p *Pod) call(ctx context.Context, verb string) ([]byte, error) {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, Plugin)
	cmd.Stdin, cmd.Stdout = strings.NewReader(`{"cniVersion": "1.0.0", "name": "cilium", "type": "cilium-cni"}`), &output
	cmd.Env = []string{
		"CILIUM_SOCK=" + socket, "CNI_COMMAND=" + verb, "CNI_CONTAINERID=" + string(p.object.UID), "CNI_NETNS=" + p.network.Path(), "CNI_IFNAME=eth0", "CNI_PATH=" + filepath.Dir(cmd.Path),
		fmt.Sprintf("CNI_ARGS=IgnoreUnknown=1;K8S_POD_NAMESPACE=%s;K8S_POD_NAME=%s;K8S_POD_UID=%s", p.object.Namespace, p.object.Name, p.object.UID),
	}
	if err := p.node.Start(cmd); err != nil {
		return nil, err
	}
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", Plugin, verb, err, bytes.Join(bytes.Fields(output.Bytes()), []byte(" ")))
	}
	return output.Bytes(), nil
}

// Listen answers on a port, if the pod does not yet.
func (p *Pod) Listen(port Port) error {
	if p.listeners[port] != nil {
		return nil
	}
	listener, err := echo.Listen(p.network, port.Protocol, netip.AddrPortFrom(p.Address, port.Number), nil)
	if err == nil {
		p.listeners[port] = listener
	}
	return err
}

// Remove ends the pod. On a node that is off, there is no agent to tell.
func (p *Pod) Remove(ctx context.Context) {
	if target, _ := os.Readlink(p.link()); target == p.network.Path() {
		_ = os.Remove(p.link())
	}
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	_, _ = p.call(ctx, "DEL")
	_ = p.network.Close()
}
