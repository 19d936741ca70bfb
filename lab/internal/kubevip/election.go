package kubevip

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"net/http"
	"reflect"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/proc"
)

// elector follows client-go's leader election, with ReleaseOnCancel as kube-vip sets it. That package
// imports the clients and informers of every API group, which each of a node's shims would then load.
type elector struct {
	config
	client *kube.Client
	// seen is the Lease as last read or written, and seenAt when it last changed by our own clock.
	seen   coordinationv1.LeaseSpec
	seenAt time.Time
	// lastError keeps a repeated failure to one line of the log.
	lastError string
}

func (e *elector) holder() string {
	if e.seen.HolderIdentity == nil {
		return ""
	}
	return *e.seen.HolderIdentity
}

// acquire waits for the Lease, and reports false if ctx ends first.
func (e *elector) acquire(ctx context.Context) bool {
	for !e.try(ctx) {
		if !proc.Sleep(ctx, e.retry+rand.N(e.retry*12/10)) { //nolint:gosec // jitter
			return false
		}
	}
	return true
}

// hold renews the Lease until ctx ends or no renewal has succeeded within the deadline.
// Finding another holder is only a failed renewal, so the old leader goes on until then.
func (e *elector) hold(ctx context.Context) {
	defer e.release()
	for {
		attempt, cancel := context.WithTimeout(ctx, e.renew)
		renewed := e.try(attempt)
		for !renewed && proc.Sleep(attempt, e.retry) {
			renewed = e.try(attempt)
		}
		if cancel(); !renewed || !proc.Sleep(ctx, e.retry) {
			return
		}
	}
}

// release frees the Lease for the others at once, if this node was its holder when last seen.
func (e *elector) release() {
	ctx, cancel := context.WithTimeout(context.Background(), e.renew)
	defer cancel()
	var lease coordinationv1.Lease
	err := e.client.Get(ctx, e.leases+"/"+e.leaseName, &lease)
	if err == nil && e.holder() == e.node {
		now := metav1.NowMicro()
		lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds, lease.Spec.AcquireTime, lease.Spec.RenewTime = new(""), new(int32(1)), &now, &now
		err = e.client.Do(ctx, http.MethodPut, e.leases+"/"+e.leaseName, lease, nil)
	}
	if err != nil {
		log.Printf("Failed to release lease: %v", err)
	}
}

var errHeld = errors.New("another node holds the lease")

func (e *elector) try(ctx context.Context) bool {
	err := e.write(ctx)
	if err != nil && !errors.Is(err, errHeld) && err.Error() != e.lastError {
		e.lastError = err.Error()
		log.Printf("Error retrieving lease lock %s: %v", e.leaseName, err)
	}
	return err == nil
}

// write takes or renews the Lease, unless another holder has renewed it within its duration.
// A node that finds its own name there leads, whoever wrote it.
func (e *elector) write(ctx context.Context) error {
	lease, now := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: e.leaseName}}, metav1.NowMicro()
	method, path := http.MethodPut, e.leases+"/"+e.leaseName
	if err := e.client.Get(ctx, path, &lease); apierrors.IsNotFound(err) {
		method, path = http.MethodPost, e.leases
	} else if err != nil {
		return err
	}
	e.observe(lease.Spec)
	if e.holder() != e.node {
		if seconds := e.seen.LeaseDurationSeconds; e.holder() != "" && seconds != nil && time.Since(e.seenAt) < time.Duration(*seconds)*time.Second {
			return errHeld
		}
		lease.Spec.AcquireTime = &now
	}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &e.node, &now, new(int32(e.duration.Seconds()))
	err := e.client.Do(ctx, method, path, lease, nil)
	if err == nil {
		e.observe(lease.Spec)
	}
	return err
}

func (e *elector) observe(spec coordinationv1.LeaseSpec) {
	if reflect.DeepEqual(spec, e.seen) {
		return
	}
	before := e.holder()
	if e.seen, e.seenAt = spec, time.Now(); e.holder() != before {
		log.Printf("New leader leader=%s", e.holder())
	}
}
