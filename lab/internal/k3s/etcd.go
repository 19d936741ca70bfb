package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/systemd"
)

const tombstone = etcdDir + "/tombstone"

// Member is a member of etcd. One that has not started yet has no name.
type Member struct {
	ID        string   `json:"ID,omitempty"`
	Name      string   `json:"name,omitempty"`
	PeerURLs  []string `json:"peerURLs,omitempty"`
	IsLearner bool     `json:"isLearner,omitempty"`
}

// Membership is etcd's view of its cluster.
type Membership struct {
	Header struct {
		ClusterID string `json:"cluster_id"`
	}
	Members []Member
}

// etcd is a client of one member's JSON gateway.
type etcd struct{ *kube.Client }

func dialEtcd(host string) (etcd, error) {
	ca, caErr := pki.Load(tlsDir + "/etcd/server-ca")
	client, clientErr := pki.Load(tlsDir + "/etcd/client")
	config, err := pki.ClientConfig(ca.Cert, client)
	return etcd{kube.New("https://"+host+":2379", config, "")}, cmp.Or(caErr, clientErr, err)
}

func (e etcd) change(ctx context.Context, verb string, m Member) (result Membership, err error) {
	err = e.Post(ctx, "/v3/cluster/member/"+verb, m, &result)
	return result, err
}

func (e etcd) members(ctx context.Context) ([]Member, error) {
	result, err := e.change(ctx, "list", Member{})
	return result.Members, err
}

// MembersCommand prints a Membership when it runs on a server.
var MembersCommand = []string{
	"curl", "-fsS", "--max-time", "10", "--cacert", tlsDir + "/etcd/server-ca.crt", "--cert", tlsDir + "/etcd/client.crt",
	"--key", tlsDir + "/etcd/client.key", "--data", "{}", "https://127.0.0.1:2382/v3/cluster/member/list",
}

func logPath(name string) string { return filepath.Join(systemd.Journal, name+".log") }

func (n *node) peerURL() string { return "https://" + n.address + ":2380" }

// memberName is the node's name and a random suffix, kept with etcd's data.
func (n *node) memberName() (string, error) {
	if name, err := os.ReadFile(etcdDir + "/name"); err == nil {
		return string(name), nil
	}
	suffix := make([]byte, 4)
	_, _ = rand.Read(suffix)
	name := fmt.Sprintf("%s-%x", n.name, suffix)
	return name, writeFile(etcdDir+"/name", []byte(name))
}

// enrol adds this server to a running cluster as a learner, and returns the
// members that it starts with.
func (s *server) enrol(ctx context.Context, peer etcd) (initial []string, err error) {
	members, err := peer.members(ctx)
	if err != nil {
		return nil, err
	}
	if err := duplicate(members, s.name, s.member); err != nil {
		return nil, err
	}
	// An earlier attempt may have been added and never have started.
	if !slices.ContainsFunc(members, func(m Member) bool { return m.Name == "" && m.PeerURLs[0] == s.peerURL() }) {
		err = retry(ctx, "etcd to accept a learner", func(ctx context.Context) error {
			added, err := peer.change(ctx, "add", Member{PeerURLs: []string{s.peerURL()}, IsLearner: true})
			members = added.Members
			return err
		})
	}
	for _, m := range members {
		if m.PeerURLs[0] == s.peerURL() {
			m.Name = s.member
		}
		initial = append(initial, m.Name+"="+m.PeerURLs[0])
	}
	return initial, err
}

// duplicate refuses a node whose name an older machine still holds in etcd.
func duplicate(members []Member, node, own string) error {
	for _, m := range members {
		if cut := strings.LastIndex(m.Name, "-"); cut > 0 && m.Name[:cut] == node && m.Name != own {
			return errors.New("etcd cluster join failed: duplicate node name found, please use a unique name for this node")
		}
	}
	return nil
}

// promote makes this learner a voting member, once it has caught up.
func (s *server) promote(ctx context.Context, peer etcd) error {
	return retry(ctx, "promotion from learner", func(ctx context.Context) error {
		members, err := peer.members(ctx)
		for _, m := range members {
			if m.PeerURLs[0] == s.peerURL() && m.IsLearner {
				_, err = peer.change(ctx, "promote", Member{ID: m.ID})
			}
		}
		return err
	})
}

var removedPattern = regexp.MustCompile(`permanently removed from the cluster|removed from the cluster! Shutting down|has been removed`)

func (s *server) startEtcd(initial []string, exited func(error)) (*child, error) {
	state, metrics := "new", "http://127.0.0.1:2381"
	if len(initial) > 1 {
		state = "existing"
	}
	if s.config.on("etcd-expose-metrics") {
		metrics += ",http://" + s.address + ":2381"
	}
	certs := tlsDir + "/etcd/"
	args := []string{
		"--name=" + s.member, "--data-dir=" + etcdDir,
		// k3s's own timing, which decides how long the loss of etcd's leader stalls the VIP's lease.
		"--heartbeat-interval=500", "--election-timeout=5000",
		"--initial-cluster=" + strings.Join(initial, ","), "--initial-cluster-state=" + state,
		// Two clusters founded at one address must not share an id.
		"--initial-cluster-token=" + s.member,
		"--listen-peer-urls=" + s.peerURL(), "--initial-advertise-peer-urls=" + s.peerURL(),
		"--listen-client-urls=https://127.0.0.1:2379,https://127.0.0.1:2382,https://" + s.address + ":2379",
		"--advertise-client-urls=https://" + s.address + ":2379", "--listen-metrics-urls=" + metrics,
		"--client-cert-auth", "--trusted-ca-file=" + certs + "server-ca.crt",
		"--cert-file=" + certs + "server-client.crt", "--key-file=" + certs + "server-client.key",
		"--peer-client-cert-auth", "--peer-trusted-ca-file=" + certs + "peer-ca.crt",
		"--peer-cert-file=" + certs + "peer-server-client.crt", "--peer-key-file=" + certs + "peer-server-client.key",
	}
	return spawn("etcd", append(args, s.config.flags("etcd-arg")...), func(err error) {
		output, _ := os.ReadFile(logPath("etcd"))
		if last := proc.Tail(string(output), 200); removedPattern.MatchString(last) {
			exited(cmp.Or(os.WriteFile(tombstone, nil, 0o600), errors.New("this node has been removed from the cluster")))
			return
		}
		exited(fmt.Errorf("etcd exited (%w): %s", cmp.Or(err, errors.New("status 0")), proc.Tail(string(output), 3)))
	})
}

// bury sets a removed member's data aside, so that the server starts as a blank one.
func bury() error {
	if _, err := os.Stat(tombstone); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	log.Print("Tombstone file has been detected, removing data dir to rejoin the cluster")
	return os.Rename(etcdDir, fmt.Sprintf("%s-old-%d", etcdDir, time.Now().Unix()))
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
