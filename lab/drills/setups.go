package drills

import (
	"context"
	"slices"
	"strconv"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/network"
)

// DefaultStack is the example stack that a project must have for the drills to run.
const DefaultStack = "dev"

// Setup is a lab that drills can name. They share it, in the order of their names, so each must leave a cluster
// that the next can use. It is built before the first that does not ask to come first.
type Setup struct {
	Stack string
	// Set are edits to the stack file, as for Lab.EditStack.
	Set []string
	// S3 starts a real S3 server for the stack's backups and snapshots.
	S3 bool
	// AllSchemas is for drills about the platform's objects. Other labs leave out the largest schemas, which are most of their API servers' work.
	AllSchemas bool
	// RealCilium and RealK3s need root.
	RealCilium, RealK3s bool
	// Prepare gathers what else the drills need, before the lab is sealed. It may change
	// the options, and returns the host to launch the lab with.
	Prepare func(context.Context, *harness.Host, *harness.Options) (*harness.Host, error)
	// Deadline replaces the usual bound on each drill's time.
	Deadline time.Duration
}

// lean switches the optional parts of the platform off, and then makes further edits.
func lean(edits ...string) []string {
	return slices.Concat([]string{
		"platform.vms.enabled=false", "platform.login.enabled=false", "platform.monitoring.enabled=false",
		"platform.imageAutomation.enabled=false", "platform.backups.enabled=false", "platform.publicDns.enabled=false",
		"platform.public.enabled=false", "platform.issuer=private",
	}, edits)
}

const (
	oneServer = "servers=[{name: server, address: 192.168.2.10, vmId: 210, host: pve1}]"
	oneWorker = "workers=[{name: worker, address: 192.168.2.13, vmId: 213, host: pve1}]"
	snapshots = "etcd.s3.bucket=snapshots"
	// greeting is a variable that YAML would cut short or refuse if it were pasted in as it is.
	greeting = `Ann's "den" #2: C:\temp`
)

// twoVMs is the smallest stack with a VM that is protected and one that is not. Its updates do not wait for the tiers.
var twoVMs = lean(oneServer, "servers[0].protect=true", "nodeDefaults={memory: 8GB, rootDisk: 40GB}", "rollout.waitForTiers=false",
	"workers=[{name: worker, address: 192.168.2.11, vmId: 211, host: pve2, disks: [{name: data, size: 100GB}]}]")

// setups have one server wherever their drills are not about servers, since API servers take most of a lab's time.
var setups = map[string]*Setup{
	// The example stacks.
	"dev":      {Stack: "dev", AllSchemas: true},
	"prod":     {Stack: "prod", S3: true, AllSchemas: true},
	"lean-dev": {Stack: "dev", Set: lean()},

	"three-servers": {Stack: "prod", Set: lean(oneWorker, "nodeDefaults.protect=false")},
	"recovery":      {Stack: "prod", S3: true, Set: lean(oneWorker, snapshots, "timeouts={join: 2m, network: 4m, tier: 4m}")},
	"one-server":    {Stack: "prod", Set: lean(oneServer)},
	"snapshots":     {Stack: "prod", S3: true, Set: lean(oneServer, snapshots, "timeouts={join: 3m, network: 4m, tier: 5m}")},
	"backups":       {Stack: "prod", S3: true, Set: lean(oneServer, "platform.backups.enabled=true", "platform.login.enabled=true", "timeouts={drain: 30s, restore: 3m}")},
	"vms":           {Stack: "prod", Set: lean(oneServer, "platform.vms.enabled=true")},
	"apps": {Stack: "prod", AllSchemas: true, Set: lean(oneServer, oneWorker, "workers[0].usb=[zigbee]", "nodeDefaults={memory: 32GB, cores: 8, disks: [{name: data, size: 300GB}]}",
		"platform.login.enabled=true", "apps.vars.GREETING="+strconv.Quote(greeting))},

	"two-vms": {Stack: "prod", Set: twoVMs},
	// The drills of guards replace the worker, which those of two-vms leave changed.
	"guards": {Stack: "prod", Set: slices.Concat(twoVMs, []string{"platform.imageAutomation.enabled=true"})},
	"pool": {Stack: "prod", Set: lean(oneServer, "servers[0].protect=false", "servers[0].usb=[zigbee]",
		"proxmox.pool=coldstart-prod", "image.datastore=coldstart-prod", "rollout.waitForTiers=false")},

	"cilium": {Stack: "dev", AllSchemas: true, RealCilium: true, Set: []string{
		"platform.vpn={node: k3s-dev-3, address: 192.168.1.70, resolver: " + network.Services.String() + "}",
		"servers[1].nics=[{bridge: vmbr0, vlan: 40, address: 192.168.40.13/24, open: [8123]}]",
	}},
	"lean-cilium": {Stack: "dev", RealCilium: true, Set: lean()},
	"containers":  {Stack: "dev", RealCilium: true, RealK3s: true, Set: lean()},
	"debian":      {Stack: "dev", Set: lean(), Prepare: prepareDebian, Deadline: 90 * time.Minute},

	"from-init":     {Stack: "home", AllSchemas: true, Prepare: prepareFromInit},
	"first-release": {Stack: "prod", AllSchemas: true, Set: lean(), Prepare: prepareRelease("8b01bb92a88520dfefa7c42fe4fefb5d08972602")},
	"last-release":  {Stack: "prod", AllSchemas: true, Set: lean(), Prepare: prepareRelease("629b9d5a57d431553346ee30ea0ecc54e1f0616d")},
}
