package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/proc"
)

const tombstone = etcdDir + "/tombstone"

// Member is a member of etcd. One that has not started yet has no name.
type Member struct {
	ID        string   `json:"ID,omitempty"`
	Name      string   `json:"name,omitempty"`
	PeerURLs  []string `json:"peerURLs,omitempty"`
	IsLearner bool     `json:"isLearner,omitempty"`
}

func (m Member) host() string {
	host, _, _ := strings.Cut(strings.TrimPrefix(m.PeerURLs[0], "https://"), ":")
	return host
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

func dialEtcd(host string) etcd {
	return etcd{dial(host+":2379", tlsDir+"/etcd/server-ca", tlsDir+"/etcd/client")}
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

func (n *node) peerURL() string { return "https://" + n.address + ":2380" }

// memberFile keeps the member's name with etcd's data. That is the node's name and a random suffix.
const memberFile = etcdDir + "/name"

func (n *node) newMemberName() string { return fmt.Sprintf("%s-%x", n.name, randomBytes(4)) }

// memberFlags make a member of the cluster that starts with the initial ones. Two clusters
// founded at one address must not share an id, so the token is the member's name.
func (n *node) memberFlags(member string, initial ...string) []string {
	return []string{
		"--name=" + member, "--data-dir=" + etcdDir, "--initial-advertise-peer-urls=" + n.peerURL(), "--initial-cluster-token=" + member,
		"--initial-cluster=" + strings.Join(append(initial, member+"="+n.peerURL()), ","),
	}
}

// enrol adds this server to a running cluster as a learner.
func (s *server) enrol(ctx context.Context) error {
	peer := dialEtcd(s.peer)
	members, err := peer.members(ctx)
	if err = cmp.Or(err, duplicate(members, s.name, s.member)); err != nil {
		return err
	}
	// An earlier attempt may have been added and never have started.
	if !slices.ContainsFunc(members, func(m Member) bool { return m.Name == "" && m.host() == s.address }) {
		err = retry(ctx, "etcd to accept a learner", func(ctx context.Context) error {
			added, err := peer.change(ctx, "add", Member{PeerURLs: []string{s.peerURL()}, IsLearner: true})
			members = added.Members
			return err
		})
	}
	for _, m := range members {
		if m.host() != s.address {
			s.others = append(s.others, m.Name+"="+m.PeerURLs[0])
		}
	}
	return err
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

// promote makes this learner a voting member. That fails until it has caught up.
func (s *server) promote(ctx context.Context) error {
	peer := dialEtcd(s.peer)
	defer peer.Close()
	members, err := peer.members(ctx)
	for _, m := range members {
		if m.host() == s.address && m.IsLearner {
			_, err = peer.change(ctx, "promote", Member{ID: m.ID})
		}
	}
	return err
}

func (s *server) etcdAnswers(ctx context.Context) error {
	return s.etcd.Post(ctx, "/v3/kv/range", keyValue{Key: []byte("/")}, nil)
}

var removedPattern = regexp.MustCompile(`permanently removed from the cluster|removed from the cluster! Shutting down|has been removed`)

func (s *server) startEtcd(ctx context.Context) error {
	state, metrics := "new", "http://127.0.0.1:2381"
	if s.peer != "" {
		state = "existing"
	}
	if s.config.on("etcd-expose-metrics") {
		metrics += ",http://" + s.address + ":2381"
	}
	certs := tlsDir + "/etcd/"
	args := []string{
		// k3s's own timing, which decides how long the loss of etcd's leader stalls the VIP's lease.
		"--heartbeat-interval=500", "--election-timeout=5000",
		// A power cut in the lab ends processes, and loses nothing that they have written.
		"--unsafe-no-fsync",
		"--initial-cluster-state=" + state, "--listen-peer-urls=" + s.peerURL(),
		"--listen-client-urls=https://127.0.0.1:2379,https://127.0.0.1:2382,https://" + s.address + ":2379",
		"--advertise-client-urls=https://" + s.address + ":2379", "--listen-metrics-urls=" + metrics,
		"--client-cert-auth", "--trusted-ca-file=" + certs + "server-ca.crt",
		"--cert-file=" + certs + "server-client.crt", "--key-file=" + certs + "server-client.key",
		"--peer-client-cert-auth", "--peer-trusted-ca-file=" + certs + "peer-ca.crt",
		"--peer-cert-file=" + certs + "peer-server-client.crt", "--peer-key-file=" + certs + "peer-server-client.key",
	}
	return s.spawn(ctx, "etcd", slices.Concat(s.memberFlags(s.member, s.others...), args, s.config.flags("etcd-arg")), syscall.SIGTERM, etcdExit)
}

// etcdExit explains why etcd ended. A member that was removed leaves a tombstone.
func etcdExit(output string) error {
	if removedPattern.MatchString(proc.Tail(output, 200)) {
		return cmp.Or(os.WriteFile(tombstone, nil, 0o600), errors.New("this node has been removed from the cluster"))
	}
	return errors.New("etcd exited: " + proc.Tail(output, 3))
}

// setDataAside makes the server a blank one.
func setDataAside() error {
	if err := os.Rename(etcdDir, fmt.Sprintf("%s-old-%d", etcdDir, time.Now().Unix())); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
