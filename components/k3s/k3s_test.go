package k3s_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/mocks"
	"coldstart/components/node"
	"coldstart/components/record"
	"coldstart/components/state"
	"coldstart/components/step"
)

// update is one run of a program with the worker w1. Each node is reached at its name.
type update struct {
	// servers default to s1, s2 and s3.
	servers     []string
	version     string
	controlHost string
	renew, down []string
	// missingDisk names the node that gets a blank disk.
	missingDisk string
	replicas    int
	restore     bool
}

func (u update) after(t *testing.T, before *mocks.Record) *mocks.Record {
	t.Helper()
	got, err := mocks.Run(mocks.Options{After: before}, u.program)
	require.NoError(t, err)
	return got
}

func (u update) member(ctx *pulumi.Context, past record.Snapshot, name string) (k3s.Member, error) {
	blank, _, err := node.CountBlankDisks(ctx, "c/"+name, past, u.missingDisk == name)
	if err != nil {
		return k3s.Member{}, err
	}
	address := netip.AddrFrom4([4]byte{192, 0, 2, name[0] + name[1] - '0'})
	n, err := node.NewNode(ctx, "c/"+name, node.Args{
		Name: name, Address: address, Generation: 1, Incarnation: "i" + name, BlankDisks: blank, Past: past,
		DNS: []netip.Addr{address}, SSH: step.Host{Address: name},
	})
	return k3s.Member{Node: n, RenewCertificates: slices.Contains(u.renew, name)}, err
}

func (u update) program(ctx *pulumi.Context) error {
	past, err := state.Read(ctx, "c/")
	if err != nil {
		return err
	}
	args := k3s.Args{
		VIP: netip.MustParseAddr("192.0.2.9"), PodCIDR: netip.MustParsePrefix("10.42.0.0/16"), ServiceCIDR: netip.MustParsePrefix("10.43.0.0/16"),
		Release: k3s.Release{Version: "v1.36.6+k3s1" + u.version}, Down: u.down, Outage: len(u.down) > 1,
	}
	if args.History, err = k3s.Recall(past, "c"); err != nil {
		return err
	}
	if u.restore {
		args.History = args.History.Restoring(record.Restore{ID: "1", File: "snapshot"})
	}
	if u.servers == nil {
		u.servers = []string{"s1", "s2", "s3"}
	}
	var servers []*node.Node
	for _, name := range u.servers {
		m, err := u.member(ctx, past, name)
		if err != nil {
			return err
		}
		args.Servers, servers = append(args.Servers, m), append(servers, m.Node)
		if name == u.controlHost {
			args.ControlHost = m.Node
		}
	}
	worker, err := u.member(ctx, past, "w1")
	if err != nil {
		return err
	}
	args.Workers = []*node.Node{worker.Node}
	cluster, err := k3s.NewK3s(ctx, "c", args)
	if err != nil {
		return err
	}
	vip, err := kubevip.NewKubeVip(ctx, "c", kubevip.Args{Servers: servers, VIP: args.VIP, Version: "v1.2.3", Past: past})
	if err != nil {
		return err
	}
	workers, err := k3s.NewWorkers(ctx, "c", k3s.WorkersArgs{Cluster: cluster, Endpoint: vip.Endpoint, Members: []k3s.Member{worker}})
	if err != nil {
		return err
	}
	if _, err := k3s.NewAccess(ctx, "c", k3s.AccessArgs{Cluster: cluster, Endpoint: vip.Endpoint, Context: "c"}); err != nil {
		return err
	}
	if _, err := cluster.RaiseReplicas(ctx, "c", map[string]int{"longhorn": u.replicas}, workers); err != nil {
		return err
	}
	return cluster.FinishRestore(ctx, "c", workers)
}

func TestOnlyAMemberDrains(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []string
		drainer       string
	}{
		"beside a newcomer":   {[]string{"s1", "s2", "s3"}, []string{"s1", "s3", "s4"}, "s3"},
		"with only newcomers": {[]string{"s1"}, []string{"s1", "s2", "s3"}, "s1"},
	} {
		t.Run(name, func(t *testing.T) {
			built := update{servers: c.before}.after(t, nil)
			failed := update{servers: c.before, version: "1"}.after(t, built).FailedAt("c/s1/k3s", built)
			got := update{servers: c.after, version: "1", controlHost: "s1"}.after(t, failed)
			assert.Contains(t, got.Changed(), "c/s1/drain")
			assert.Equal(t, c.drainer, got.Get("c/s1/drain").Input("connection.host"))
		})
	}
}

func TestARenewalRollsItsNodeOnce(t *testing.T) {
	built := update{}.after(t, nil)
	for _, name := range []string{"s2", "w1"} {
		renewal, rollout := update{renew: []string{name}}, []string{"c/" + name + "/drain", "c/" + name + "/k3s", "c/" + name + "/ready"}
		renewed := renewal.after(t, built)
		assert.Equal(t, rollout, renewed.Changed())
		assert.Equal(t, "true", renewed.Get(rollout[1]).Var("RENEW"))
		assert.Empty(t, update{}.after(t, renewed).Changed())
		assert.Equal(t, rollout, renewal.after(t, renewed).Changed(), "a year later")
		for _, failed := range rollout[:2] {
			retried := renewal.after(t, renewed.FailedAt(failed, built))
			assert.Equal(t, rollout, retried.Changed(), failed)
			assert.Empty(t, update{}.after(t, retried).Changed(), failed)
		}
	}
}

func TestExpiredServersAreRenewedTogether(t *testing.T) {
	servers := []string{"s1", "s2", "s3"}
	got := update{renew: servers, down: servers}.after(t, update{}.after(t, nil))
	for _, name := range servers {
		assert.Equal(t, "true", got.Get("c/"+name+"/drain").Var("OUTAGE"))
		assert.Contains(t, got.Changed(), "c/"+name+"/k3s")
		assert.False(t, got.DependsOn("c/"+name+"/k3s", "c/s1/ready"))
	}
	assert.Empty(t, update{}.after(t, got).Changed())
}

func TestTheKubeconfigRenewsItself(t *testing.T) {
	issued := func(r *mocks.Record, left time.Duration) *mocks.Record {
		public, private, err := ed25519.GenerateKey(nil)
		require.NoError(t, err)
		template := &x509.Certificate{NotAfter: time.Now().Add(left)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		require.NoError(t, err)
		text := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		r.Get("c/credentials").Outputs["stdout"] = resource.NewProperty("ca\n" + text + "\nkey")
		return r
	}
	for left, due := range map[time.Duration]bool{record.RenewalWindow + time.Hour: false, record.RenewalWindow - time.Hour: true, -time.Hour: true} {
		got := update{}.after(t, issued(update{}.after(t, nil), left))
		assert.Equal(t, due, got.Get("c/credentials").Changed, left)
		assert.False(t, update{}.after(t, issued(got, 365*24*time.Hour)).Get("c/credentials").Changed, left)
	}
}

func TestABlankDiskIsPreparedAfterTheUpdateThatMadeItFailed(t *testing.T) {
	built := update{}.after(t, nil)
	for range 2 {
		failed := built.With(update{missingDisk: "w1"}.after(t, built).Get("c/w1/blank-disks"))
		built = update{}.after(t, failed)
		assert.Equal(t, []string{"c/w1/baseline", "c/w1/lost-disks"}, built.Changed())
		assert.True(t, built.DependsOn("c/w1/lost-disks", "c/w1/baseline"))
		assert.Empty(t, update{}.after(t, built).Changed())
	}
}

func TestARestoreIsToldEveryMachine(t *testing.T) {
	built := update{}.after(t, nil)
	assert.Equal(t, "iw1", built.Get("c/w1/ready").Var("INCARNATION"))
	got := update{restore: true}.after(t, built)
	for _, name := range []string{"c/s1/restore-nodes", "c/restore-disks"} {
		assert.Equal(t, "s1:is1:\ns2:is2:\ns3:is3:\nw1:iw1:", got.Get(name).Var("MACHINES"))
	}
}

func TestANewReplicaCountReachesExistingVolumes(t *testing.T) {
	got := update{replicas: 3}.after(t, update{replicas: 1}.after(t, nil))
	assert.Equal(t, []string{"c/replicas"}, got.Changed())
	assert.JSONEq(t, `{"longhorn": 3}`, got.Get("c/replicas").Var("COUNTS"))
	_, err := mocks.Run(mocks.Options{After: got}, func(ctx *pulumi.Context) error {
		past, err := state.Read(ctx, "c/")
		assert.Equal(t, 3, past.Replicas("c", "longhorn"))
		return err
	})
	require.NoError(t, err)
}
