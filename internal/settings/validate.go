package settings

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// validator fills in the defaults that depend on other settings, normalises
// spellings, and applies every rule.
type validator struct {
	*report
	s *Settings
}

func (v *validator) all() {
	v.network()
	v.nodes()
	v.access()
	v.git()
	v.downloads()
	v.bootstrapVersions()
	v.timing()
	v.etcd()
	v.upkeep()
	v.secrets()
	v.platform()
	v.apps()
	v.tiers()
	v.check()
}

// match reports a value that does not fit pattern; want completes "it must be".
func (v *validator) match(key, value string, pattern *regexp.Regexp, want string) bool {
	ok := pattern.MatchString(value)
	if !ok {
		v.errorf(key, "%s is not valid; it must be %s", quote(value), want)
	}
	return ok
}

func (v *validator) between(key string, value, least, most int) {
	if value < least || value > most {
		v.errorf(key, "%d is out of range; use %d to %d", value, least, most)
	}
}

var (
	k3sVersionPattern   = regexp.MustCompile(`^v\d{1,3}\.\d{1,3}\.\d{1,3}(-rc\d{1,3})?\+k3s\d{1,3}$`)
	releaseTagPattern   = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`)
	linkNamePattern     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,14}$`)
	etcdSchedulePattern = regexp.MustCompile(`^[0-9A-Za-z*/,-]+( [0-9A-Za-z*/,-]+){4}$`)
	etcdBucketPattern   = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	identifierPattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
)

// bootstrapVersions covers what the program itself installs.
func (v *validator) bootstrapVersions() {
	versions := &v.s.Versions
	tagged := func(version string) string { return "v" + strings.TrimPrefix(version, "v") }
	versions.K3s = tagged(versions.K3s)
	v.match("versions.k3s", versions.K3s, k3sVersionPattern, "an exact release such as "+DefaultVersions().K3s)
	for _, pin := range []struct {
		key     string
		version *string
	}{{"kubeVip", &versions.KubeVip}, {"gatewayApi", &versions.GatewayAPI}, {"flux", &versions.Flux}, {"cilium", &versions.Cilium}} {
		if v.match("versions."+pin.key, *pin.version, releaseTagPattern, "an exact release, with three numbers") {
			*pin.version = tagged(*pin.version)
		}
	}
	versions.Cilium = strings.TrimPrefix(versions.Cilium, "v") // the chart has no v
}

func (v *validator) timing() {
	k := v.s.KubeVip
	if k.Interface != "" {
		v.match("kubeVip.interface", k.Interface, linkNamePattern, "an interface name such as eth0, or left out to detect it")
	}
	t := v.s.Timeouts
	for _, d := range []struct {
		key   string
		value time.Duration
	}{
		{"kubeVip.leaseDuration", k.LeaseDuration}, {"kubeVip.renewDeadline", k.RenewDeadline}, {"kubeVip.retryPeriod", k.RetryPeriod},
		{"timeouts.boot", t.Boot}, {"timeouts.join", t.Join}, {"timeouts.vip", t.VIP}, {"timeouts.network", t.Network},
		{"timeouts.tier", t.Tier}, {"timeouts.drain", t.Drain}, {"timeouts.volumes", t.Volumes},
	} {
		if d.value < time.Second || d.value%time.Second != 0 {
			v.errorf(d.key, "%s is not valid; use a whole number of seconds, at least 1s", d.value)
		}
	}
	// Kubernetes' leader election refuses a deadline within 1.2 retry periods.
	if k.LeaseDuration <= k.RenewDeadline || k.RenewDeadline*10 <= k.RetryPeriod*12 {
		v.errorf("kubeVip.renewDeadline", "%s must be below leaseDuration (%s) and above 1.2 times retryPeriod (%s)",
			k.RenewDeadline, k.LeaseDuration, k.RetryPeriod)
	}
	v.between("rollout.parallelVms", v.s.Rollout.ParallelVMs, 1, maxNodes)
	v.between("rollout.workerBatch", v.s.Rollout.WorkerBatch, 1, maxNodes)
}

func (v *validator) etcd() {
	e := &v.s.Etcd
	e.SnapshotSchedule = strings.Join(strings.Fields(e.SnapshotSchedule), " ")
	v.match("etcd.snapshotSchedule", e.SnapshotSchedule, etcdSchedulePattern, `five cron fields, such as "0 */6 * * *"`)
	v.between("etcd.snapshotRetention", e.SnapshotRetention, 1, 1000)
	if e.S3.Bucket == "" {
		return
	}
	v.match("etcd.s3.bucket", e.S3.Bucket, etcdBucketPattern, "a bucket's name")
	v.match("etcd.s3.region", e.S3.Region, identifierPattern, "a region's name")
	if u := v.webURL("etcd.s3.endpoint", &e.S3.Endpoint); u != nil && u.Path != "" {
		v.errorf("etcd.s3.endpoint", "%s has a path; give the server only", quote(e.S3.Endpoint))
	}
}

// Address is where to connect, given the address and port that the forward stands for.
func (f Forward) Address(host fmt.Stringer, port int) (string, int) {
	return cmp.Or(f.Host, host.String()), cmp.Or(f.Port, port)
}
