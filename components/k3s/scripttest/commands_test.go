package scripttest

import (
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// answer runs one stubbed command. One that it does not know fails the test.
func (c *cluster) answer(words []string, stdin string) (string, error) {
	command := strings.ReplaceAll(strings.Join(words, " "), c.root, "")
	c.commands = append(c.commands, command)
	if c.intercept != nil {
		if err := c.intercept(command); err != nil {
			return "", err
		}
	}
	c.reconcile()
	switch words[0] {
	case "curl":
		return c.curl(words[len(words)-1])
	case "k3s":
		args := slices.DeleteFunc(words[2:], func(word string) bool { return strings.HasPrefix(word, "--request-timeout") })
		if args[0] == "-n" {
			args = args[2:]
		}
		return c.kubectl(args, stdin)
	case "journalctl":
		return `level=fatal msg="bad token hunter2"` + strings.Repeat("\nlevel=info msg=Starting", 30), nil
	default: // systemctl
		if c.crashing && words[1] == "show" {
			return strconv.Itoa(len(c.commands)), nil
		}
		return "", nil
	}
}

func (c *cluster) curl(address string) (string, error) {
	u, err := url.Parse(address)
	require.NoError(c.t, err)
	server := strings.TrimSuffix(strings.Replace(u.Hostname(), "127.0.0.1", "s1", 1), ".test")
	switch {
	case u.Path == "/v3/cluster/member/list" || u.Path == "/db/info":
		return c.encode(map[string][]*member{"members": slices.Collect(maps.Values(c.members))}), nil
	case u.Path == "/health" && c.members[server] != nil && !c.off[server]:
		return `{"health":"true","reason":""}`, nil
	case u.Path == "/ping" && slices.Contains(c.pings, u.Scheme+"://"+u.Host):
		return "", nil
	default:
		return "", errors.New("no route to host")
	}
}

func (c *cluster) kubectl(args []string, stdin string) (string, error) {
	last := args[len(args)-1]
	show := func(o *object) (string, error) {
		if o == nil {
			return "", nil
		}
		return c.encode(o), nil
	}
	if args[0] == "drain" {
		return "", c.patch(c.nodes[args[1]], `{"spec": {"unschedulable": true}}`)
	}
	switch args[0] + " " + args[1] {
	case "get --raw", "delete secret":
	case "get daemonset":
		return "daemonset.apps/cilium\n", nil
	case "get crd":
		if c.storage != nil {
			return "crd/volumes.longhorn.io\n", nil
		}
	case "get node":
		return show(c.nodes[args[2]])
	case "get nodes":
		if last == "json" {
			return c.encode(list[*object]{slices.Collect(maps.Values(c.nodes))}), nil
		}
		return strings.Join(slices.Collect(maps.Keys(c.nodes)), "\n") + "\n", nil
	case "patch node":
		return "", c.patch(c.nodes[args[2]], last)
	case "create -f":
		var node object
		require.NoError(c.t, json.Unmarshal([]byte(stdin), &node))
		c.nodes[node.Metadata.Name] = &node
	case "delete node":
		delete(c.nodes, args[2])

	case "get nodes.longhorn.io":
		return show(c.storage[args[2]])
	case "patch nodes.longhorn.io":
		return "", c.patch(c.storage[args[2]], last)
	case "delete nodes.longhorn.io":
		delete(c.storage, args[2])
	case "get volumes.longhorn.io", "get volumes.longhorn.io,replicas.longhorn.io,nodes.longhorn.io":
		return c.encode(c.storageObjects()), nil
	case "get persistentvolumes,volumes.longhorn.io":
		return c.encode(list[*object]{slices.Collect(maps.Values(c.provisioned))}), nil
	case "patch volumes.longhorn.io":
		return "", c.patch(c.provisioned["Volume/"+args[2]], last)
	case "delete replicas.longhorn.io":
		for name, holders := range c.volumes {
			c.volumes[name] = slices.DeleteFunc(holders, func(holder string) bool {
				return args[3] == "longhornnode="+holder || args[3] == "longhorndiskuuid=uuid-of-"+holder
			})
		}

	case "get lease":
		return c.lease(), nil
	case "patch lease":
		var steps []struct{ Op, Value string }
		require.NoError(c.t, json.Unmarshal([]byte(last), &steps))
		if steps[0].Value != c.holder {
			return "", errors.New("test failed")
		}
		c.holder = steps[1].Value
		return c.lease(), nil
	case "get pods":
		var pods list[*object]
		for name := range c.members {
			pod := newObject("Pod", "kube-vip-"+name, true)
			pod.Spec.NodeName = name
			pods.Items = append(pods.Items, pod)
		}
		return c.encode(pods), nil
	case "delete pods":
		delete(c.announcing, strings.TrimPrefix(args[5], "spec.nodeName="))
		if len(c.announcing) == 0 {
			c.t.Error("kube-vip was stopped on the only server that had the VIP")
		}
	default:
		c.t.Errorf("unexpected: kubectl %s", strings.Join(args, " "))
	}
	return "", nil
}
