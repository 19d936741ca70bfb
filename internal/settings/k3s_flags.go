package settings

import "strings"

// k3sFlagsMinor is the k3s whose flags are listed here.
const k3sFlagsMinor = "v1.36"

type k3sKind int

const (
	k3sText k3sKind = iota
	k3sSwitch
	k3sList
)

// k3sFlag is what an owner may do with one of k3s's flags.
type k3sFlag struct {
	kind       k3sKind
	serverOnly bool
	// refusal, if set, is why the flag cannot be given, and the remedy.
	refusal string
	// refusedItems does the same for the flags that this one passes on to a component.
	refusedItems map[string]string
}

const (
	setByUs = "is set by coldstart; remove it"
	// k3s compares most of these when a server starts, and stops if the others differ.
	fixedForLife = "must be the same on every server for the cluster's life, so it cannot be rolled out; remove it"
	relied       = "would change what coldstart's steps and the platform rely on; remove it"
	perNode      = "would give every node the same value, where each needs its own; remove it"
)

func setBy(setting string) string { return setByUs + ", and use " + setting }

// byName turns a table whose keys are lists of names into one with a name for each key.
func byName[T any](groups map[string]T) map[string]T {
	all := map[string]T{}
	for names, value := range groups {
		for name := range strings.FieldsSeq(names) {
			all[name] = value
		}
	}
	return all
}

var k3sFlags = byName(map[string]k3sFlag{
	"debug disable-default-registry-endpoint enable-pprof prefer-bundled-bin protect-kernel-defaults selinux": {kind: k3sSwitch},

	"default-runtime image-credential-provider-bin-dir image-credential-provider-config pause-image snapshotter v vmodule": {},

	"airgap-extra-registry": {kind: k3sList},
	"kubelet-arg": {kind: k3sList, refusedItems: byName(map[string]string{
		"system-reserved": setBy("reservedMemory; kube-reserved is free for anything else"),
		"node-labels":     setBy("the node's labels"), "register-with-taints": setBy("the node's taints"), "resolv-conf": setBy("network.dns"),
		"hostname-override node-ip cluster-dns": setByUs, "cluster-domain root-dir": relied,
	})},

	"etcd-s3-skip-ssl-verify tls-san-security": {kind: k3sSwitch, serverOnly: true},
	`etcd-s3-bucket-lookup-type etcd-s3-endpoint-ca etcd-s3-proxy etcd-s3-timeout etcd-snapshot-reconcile-interval helm-job-image
	 service-node-port-range system-default-registry write-kubeconfig-group write-kubeconfig-mode`: {serverOnly: true},
	"disable helm-controller-arg kube-cloud-controller-manager-arg kube-scheduler-arg tls-san": {kind: k3sList, serverOnly: true},
	"kube-apiserver-arg": {kind: k3sList, serverOnly: true, refusedItems: byName(map[string]string{
		"service-cluster-ip-range": setBy("network.serviceCidr"), "encryption-provider-config etcd-prefix etcd-servers": fixedForLife,
		"advertise-address": perNode, "bind-address secure-port": relied,
	})},
	"kube-controller-manager-arg": {kind: k3sList, serverOnly: true, refusedItems: byName(map[string]string{
		"cluster-cidr": setBy("network.podCidr"), "service-cluster-ip-range": setBy("network.serviceCidr"),
		"allocate-node-cidrs node-cidr-mask-size node-cidr-mask-size-ipv4": fixedForLife,
	})},
	"etcd-arg": {kind: k3sList, serverOnly: true, refusedItems: byName(map[string]string{
		"election-timeout heartbeat-interval": setByUs,
		`advertise-client-urls data-dir force-new-cluster initial-advertise-peer-urls initial-cluster initial-cluster-state initial-cluster-token
		 listen-client-http-urls listen-client-urls listen-metrics-urls listen-peer-urls name wal-dir`: relied,
	})},

	`agent-token agent-token-file cluster-dns cluster-init disable-kube-proxy disable-network-policy etcd-expose-metrics flannel-backend
	 nonroot-devices secrets-encryption server token token-file`: {refusal: setByUs},
	"node-name with-node-id": {refusal: setBy("the node's name")}, "node-ip": {refusal: setBy("the node's address")},
	"node-label": {refusal: setBy("the node's labels")}, "node-taint": {refusal: setBy("the node's taints")},
	"cluster-cidr": {refusal: setBy("network.podCidr")}, "service-cidr": {refusal: setBy("network.serviceCidr")},
	"resolv-conf": {refusal: setBy("network.dns")}, "private-registry": {refusal: setBy("mirrors.registries and registryCredentials")},
	"etcd-disable-snapshots etcd-snapshot-schedule-cron": {refusal: setBy("etcd.snapshotSchedule")},
	"etcd-s3-retention etcd-snapshot-retention":          {refusal: setBy("etcd.snapshotRetention")},
	`etcd-s3 etcd-s3-access-key etcd-s3-bucket etcd-s3-config-secret etcd-s3-endpoint etcd-s3-folder etcd-s3-insecure etcd-s3-region
	 etcd-s3-secret-key etcd-s3-session-token`: {refusal: setBy("etcd.s3, etcdS3AccessKey and etcdS3SecretKey")},

	`cluster-domain disable-cloud-controller disable-helm-controller egress-selector-mode embedded-registry flannel-external-ip
	 flannel-ipv6-masq secrets-encryption-provider supervisor-metrics`: {refusal: fixedForLife},
	"cluster-reset cluster-reset-restore-path": {refusal: "would reset etcd at every start; remove it, and use `coldstart restore etcd`"},

	"advertise-address node-external-dns node-external-ip node-internal-dns": {refusal: perNode},
	`advertise-port alsologtostderr apiserver-bind-address apiserver-port bind-address config container-runtime-endpoint data-dir
	 datastore-cafile datastore-certfile datastore-endpoint datastore-keyfile disable-agent disable-apiserver disable-apiserver-lb
	 disable-controller-manager disable-etcd disable-scheduler docker etcd-snapshot-compress etcd-snapshot-dir etcd-snapshot-name
	 https-listen-port image-service-endpoint kine-tls lb-server-port log rootless supervisor-port vpn-auth vpn-auth-file write-kubeconfig`: {refusal: relied},
	"default-local-storage-path flannel-cni-conf flannel-conf flannel-iface kube-proxy-arg servicelb-namespace": {
		refusal: "is for a part of k3s that Cilium or Longhorn replaces; remove it",
	},
	"kube-controller-arg":       {refusal: "is a short form; write kube-controller-manager-arg"},
	"kube-cloud-controller-arg": {refusal: "is a short form; write kube-cloud-controller-manager-arg"},
})
