// Package settings reads, defaults and validates a stack's configuration. It
// does not import Pulumi, so the companion command shares it with the program.
//
// Each field's `key` tag is its name in the stack file, `default` is written as
// a user would write it, and `doc` is its line in the settings reference.
package settings

import (
	"net/netip"
	"time"
)

// Project is the Pulumi project's name, and so the prefix of every key.
const Project = "coldstart"

// Settings is one stack's configuration, with defaults applied.
type Settings struct {
	// Stack is the stack's name. Nothing branches on it; values that must
	// differ between stacks derive from it.
	Stack string

	Network      Network  `key:"network"`
	NodeDefaults Machine  `key:"nodeDefaults"` // read before the nodes, which start from it
	Servers      []Node   `key:"servers" required:"true" doc:"Control-plane nodes: an odd number, three for high availability."`
	Workers      []Node   `key:"workers" doc:"Nodes that only run workloads. Same keys as servers."`
	Remove       []string `key:"remove" doc:"Names of nodes that were taken off the lists on purpose. Their VMs and disks are deleted; on an existing machine, k3s is stopped."`
	Proxmox      Proxmox  `key:"proxmox"`
	Image        Image    `key:"image"`
	SSH          SSH      `key:"ssh"`
	API          API      `key:"api"`
	KubeVip      KubeVip  `key:"kubeVip"`
	Etcd         Etcd     `key:"etcd"`
	K3s          K3s      `key:"k3s"`
	OS           OS       `key:"os"`
	Git          Git      `key:"git"`
	Versions     Versions `key:"versions"`
	Checksums    Sums     `key:"checksums"`
	Mirrors      Mirrors  `key:"mirrors"`
	Rollout      Rollout  `key:"rollout"`
	Timeouts     Timeouts `key:"timeouts"`
	Platform     Platform `key:"platform"`
	Apps         Apps     `key:"apps"`
	Tiers        []Tier   `key:"tiers" doc:"Your own Flux tiers, with their manifests under gitops/site."`
	Check        Check    `key:"check"`
	Recovery     Recovery `key:"recovery"`

	ProxmoxToken      Secret `key:"proxmoxToken" doc:"Proxmox API token, as user@realm!name=uuid."`
	SSHPrivateKey     Secret `key:"sshPrivateKey" doc:"Private key that logs in to the nodes. Its public half goes into cloud-init."`
	BastionPrivateKey Secret `key:"bastionPrivateKey" doc:"Private key for the bastion, when it is not sshPrivateKey."`
	GitPrivateKey     Secret `key:"gitPrivateKey" doc:"Deploy key for an ssh:// repository."`
	GitPassword       Secret `key:"gitPassword" doc:"Password or token for a private https:// repository."`
	AgeKey            Secret `key:"ageKey" doc:"The age identity with which Flux decrypts the stack's secrets."`
	EtcdS3AccessKey   Secret `key:"etcdS3AccessKey" doc:"Access key for etcd.s3."`
	EtcdS3SecretKey   Secret `key:"etcdS3SecretKey" doc:"Secret key for etcd.s3."`

	RegistryCredentials Secret `key:"registryCredentials" doc:"Logins with which every node pulls images: a registry, a user and a password on each line."`
}

// Network is the addressing of the nodes, pods and services. IPv4 only.
type Network struct {
	CIDR             netip.Prefix `key:"cidr" required:"true" doc:"The nodes' subnet."`
	Gateway          netip.Addr   `key:"gateway" required:"true" doc:"The router."`
	DNS              []netip.Addr `key:"dns" doc:"Resolvers for nodes and pods, three at most. Defaults to the gateway."`
	VIP              netip.Addr   `key:"vip" required:"true" doc:"The floating address of the Kubernetes API. Keep it outside DHCP."`
	LoadBalancerPool Range        `key:"loadBalancerPool" required:"true" doc:"Addresses for LoadBalancer Services, as first-last or a CIDR."`
	IngressAddress   netip.Addr   `key:"ingressAddress" doc:"The shared Gateway's address, inside the pool. Defaults to the pool's first."`
	PodCIDR          netip.Prefix `key:"podCidr" default:"10.42.0.0/16" doc:"Pod addresses. Fixed once the cluster exists."`
	ServiceCIDR      netip.Prefix `key:"serviceCidr" default:"10.43.0.0/16" doc:"Service addresses. Fixed once the cluster exists."`
}

// Node is one machine. Whatever it leaves out of Machine comes from nodeDefaults.
type Node struct {
	Name       string     `key:"name" required:"true" doc:"Host name, VM name and Kubernetes node name."`
	Address    netip.Addr `key:"address" required:"true" doc:"Static address inside network.cidr."`
	VMID       int        `key:"vmId" doc:"Proxmox VM id. Every node but an existing machine needs one."`
	Generation int        `key:"generation" default:"1" doc:"Raise it to replace the node with a blank VM, or after you have reinstalled an existing machine."`
	MAC        string     `key:"mac" doc:"The MAC address of the VM's first network card. Proxmox picks one if this is unset. A change restarts the node."`
	HostKey    string     `key:"hostKey" doc:"An existing machine's public host key, as ssh-keyscan -t ed25519 prints it. Without it, the first one seen is trusted."`
	SSH        Forward    `key:"ssh"`
	Machine
}

// Forward is where the operator's machine reaches a port, when that is not the
// address itself.
type Forward struct {
	Host string `key:"host" doc:"Where to connect instead of the address itself, such as a router that forwards the port."`
	Port int    `key:"port" doc:"The port there. Defaults to the service's own."`
}

// Machine is the part of a node that nodeDefaults can supply.
type Machine struct {
	Existing  bool              `key:"existing" doc:"The machine is there already, and is never created, deleted or formatted. Its cores, memory and disk sizes then only describe it."`
	Host      string            `key:"host" default:"pve" doc:"The Proxmox node that runs the VM."`
	Cores     int               `key:"cores" default:"4" doc:"Virtual CPU cores."`
	Memory    Memory            `key:"memory" default:"8GB" doc:"Memory. A bare number is MiB."`
	CPUType   string            `key:"cpuType" doc:"Proxmox CPU model. Defaults to host with platform.vms on, else x86-64-v2-AES."`
	Datastore string            `key:"datastore" default:"local-lvm" doc:"Proxmox storage for the VM's disks."`
	RootDisk  DiskSize          `key:"rootDisk" default:"40GB" doc:"System disk, which holds etcd and images. A bare number is GiB. It can grow, not shrink."`
	Disks     []Disk            `key:"disks" default:"[{name: data, size: 100GB}]" doc:"Disks for Longhorn. Add new ones at the end; [] makes a node that stores no volumes."`
	Bridge    string            `key:"bridge" default:"vmbr0" doc:"Proxmox bridge."`
	VLAN      int               `key:"vlan" doc:"VLAN tag; 0 is untagged."`
	PCI       []string          `key:"pci" doc:"Proxmox PCI resource mappings to pass through, such as a GPU. A change restarts the node."`
	USB       []string          `key:"usb" doc:"Proxmox USB resource mappings to pass through, four at most. A change drains the node."`
	Labels    map[string]string `key:"labels" doc:"Kubernetes node labels. A node's own are merged over the defaults."`
	Taints    []string          `key:"taints" doc:"Kubernetes node taints, as key=value:Effect."`
	Protect   bool              `key:"protect" doc:"Proxmox refuses to delete the VM, and up refuses to replace or remove the node. init writes true."`

	MTU        int   `key:"mtu" doc:"The MTU of the first network card, at most its bridge's. A change restarts the node."`
	NICs       []NIC `key:"nics" doc:"Further network cards, seven at most. The cluster's own traffic stays on the first. A change restarts the node."`
	GuestAgent bool  `key:"guestAgent" doc:"Install the QEMU guest agent, and let Proxmox use it. A change restarts the node."`

	ReservedMemory Memory `key:"reservedMemory" doc:"Memory that pods may not have, for the system, k3s and etcd. Defaults to 1.5GB on a server and 512MB on a worker, or a quarter of memory if that is less."`
}

// Disk classes, which are also Longhorn disk tags.
const (
	DiskFast = "fast"
	DiskBulk = "bulk"
)

// Disk is a data disk.
type Disk struct {
	Name      string   `key:"name" required:"true" doc:"Names the disk and its mount point."`
	Size      DiskSize `key:"size" required:"true" doc:"It can grow, not shrink."`
	Class     string   `key:"class" default:"fast" doc:"fast or bulk. In a stack with no bulk disk, fast disks serve both."`
	Datastore string   `key:"datastore" doc:"Defaults to the node's datastore."`
}

// Proxmox is the hypervisor's API.
type Proxmox struct {
	Endpoint string `key:"endpoint" doc:"The API's URL, such as https://pve.lan:8006. Required unless every node is an existing machine."`
	Insecure bool   `key:"insecure" doc:"Accept Proxmox's self-signed certificate."`
}

// Image is the cloud image that new VMs boot from.
type Image struct {
	URL         string `key:"url" default:"https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2" doc:"An uncompressed Debian or Ubuntu cloud image. Changing it affects new VMs only."`
	Checksum    string `key:"checksum" doc:"Its SHA-256 or SHA-512. When unset, it is read from checksumUrl at the time of the download."`
	ChecksumURL string `key:"checksumUrl" doc:"A checksum list that names the image. Defaults to SHA512SUMS, then SHA256SUMS, beside it."`
	Datastore   string `key:"datastore" default:"local" doc:"Proxmox storage with the Import content type."`
}

// SSH is how the program logs in to nodes.
type SSH struct {
	User    string  `key:"user" default:"coldstart" doc:"The account that cloud-init creates. Fixed once a node exists."`
	Bastion Bastion `key:"bastion"`

	AuthorizedKeys []string `key:"authorizedKeys" doc:"Public keys that may also log in as ssh.user. They are added and revoked with no restart."`
}

// Bastion is an SSH jump host. It is in use when Host is set.
type Bastion struct {
	Host    string `key:"host" doc:"A jump host for every SSH connection."`
	Port    int    `key:"port" default:"22" doc:"Its port."`
	User    string `key:"user" doc:"The account there. Defaults to ssh.user."`
	HostKey string `key:"hostKey" doc:"Its public host key, as ssh-keyscan -t ed25519 prints it. Required with a bastion."`
}

// API is how the operator's machine reaches the Kubernetes API.
type API struct {
	Forward
	KubeconfigGeneration int `key:"kubeconfigGeneration" default:"1" doc:"Raise it to issue a fresh client certificate, which lasts a year."`
}

// KubeVip tunes the floating address.
type KubeVip struct {
	Interface     string        `key:"interface" doc:"Defaults to the interface that holds each server's address."`
	LeaseDuration time.Duration `key:"leaseDuration" default:"15s" doc:"How long a dead holder keeps the VIP."`
	RenewDeadline time.Duration `key:"renewDeadline" default:"10s" doc:"How long the holder retries a renewal before giving the VIP up."`
	RetryPeriod   time.Duration `key:"retryPeriod" default:"1s" doc:"Time between attempts."`
}

// Etcd is the snapshot schedule.
type Etcd struct {
	SnapshotSchedule  string `key:"snapshotSchedule" default:"0 */6 * * *" doc:"Cron schedule of etcd snapshots."`
	SnapshotRetention int    `key:"snapshotRetention" default:"28" doc:"Scheduled snapshots kept on each server. The bucket keeps five times as many, since k3s counts all servers together there."`
	S3                EtcdS3 `key:"s3"`
}

// EtcdS3 is off-node snapshot storage. It is in use when Bucket is set.
type EtcdS3 struct {
	Endpoint string `key:"endpoint" default:"https://s3.amazonaws.com" doc:"The S3 server's URL."`
	Bucket   string `key:"bucket" doc:"Bucket for snapshots, which go in the folder etcd/<stack>."`
	Region   string `key:"region" default:"us-east-1" doc:"Its region."`
}

// Git is the repository that Flux follows.
type Git struct {
	URL        string `key:"url" required:"true" doc:"ssh://, https:// or scp form."`
	Branch     string `key:"branch" default:"main" doc:"The branch that this stack follows."`
	Directory  string `key:"directory" doc:"Where this project sits in the repository, when not at its root."`
	KnownHosts string `key:"knownHosts" doc:"The git server's host keys, as ssh-keyscan prints them. Required for SSH."`
	Username   string `key:"username" default:"git" doc:"Goes with gitPassword."`
	AllowDrift bool   `key:"allowDrift" doc:"Let up run although the checkout's gitops/ differs from the branch."`
}

// Sums pin downloads by SHA-256.
type Sums struct {
	K3s        string `key:"k3s" doc:"Of the k3s binary. When unset, the release's own checksum list is used."`
	GatewayAPI string `key:"gatewayApi" doc:"Of the Gateway API's standard-install.yaml."`
	Flux       string `key:"flux" doc:"Of Flux's install.yaml."`
}

// Mirrors redirect downloads: https://HOST/PATH is fetched as MIRROR/HOST/PATH.
type Mirrors struct {
	Image      Mirror              `key:"image" doc:"For the cloud image and its checksum list."`
	K3s        Mirror              `key:"k3s" doc:"For the k3s binary and its checksum list."`
	Manifests  Mirror              `key:"manifests" doc:"For release files: Gateway API, Helm, Flux, and what coldstart vendor copies."`
	Charts     Mirror              `key:"charts" doc:"For Helm repositories."`
	Registries map[string][]string `key:"registries" doc:"Container registry name to a list of mirror URLs."`
}

// Rollout limits how much happens at once.
type Rollout struct {
	ParallelVMs  int  `key:"parallelVms" default:"3" doc:"VMs created at once on datastores of one name, which hosts may share; more can time out on Proxmox's locks."`
	WorkerBatch  int  `key:"workerBatch" default:"1" doc:"Workers drained at once during an upgrade or resize."`
	Drain        bool `key:"drain" default:"true" doc:"Move pods off a node before it restarts or leaves."`
	WaitForTiers bool `key:"waitForTiers" default:"true" doc:"Return from up only when every waiting tier is Ready."`
}

// Timeouts are the deadlines of the program's waits.
type Timeouts struct {
	Boot    time.Duration `key:"boot" default:"15m" doc:"For a VM's first boot and packages, and for a download."`
	Join    time.Duration `key:"join" default:"5m" doc:"For k3s to start, and a node to come back."`
	VIP     time.Duration `key:"vip" default:"300s" doc:"For the VIP to answer."`
	Network time.Duration `key:"network" default:"10m" doc:"For Cilium, and for Flux's controllers and first fetch."`
	Tier    time.Duration `key:"tier" default:"20m" doc:"For one tier to be Ready."`
	Drain   time.Duration `key:"drain" default:"10m" doc:"For a node to drain."`
	Volumes time.Duration `key:"volumes" default:"1h" doc:"For volume replicas to move or become healthy."`
}

// Nodes returns the servers, then the workers.
func (s *Settings) Nodes() []Node {
	return append(append(make([]Node, 0, len(s.Servers)+len(s.Workers)), s.Servers...), s.Workers...)
}
