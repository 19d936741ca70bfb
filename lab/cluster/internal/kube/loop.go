package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// settle gathers a burst of changes into one pass.
	settle = 100 * time.Millisecond
	retry  = 2 * time.Second
)

// Pass is what a reconcile function works through. The function runs again
// whenever a kind that it has read changes, and shortly after any failed write.
type Pass struct {
	context.Context
	Client *Client

	name    string
	cache   *Cache
	wake    chan struct{}
	next    time.Duration
	written map[string]string
}

// Loop runs reconcile, one pass at a time, for as long as the cache lives.
func (c *Cache) Loop(name string, reconcile func(*Pass)) {
	p := &Pass{Context: c.ctx, Client: c.client, name: name, cache: c, wake: make(chan struct{}, 1), written: map[string]string{}}
	for p.Err() == nil {
		p.next = time.Hour
		reconcile(p)
		select {
		case <-p.Done():
		case <-time.After(p.next):
		case <-p.wake:
			time.Sleep(settle)
		}
	}
}

// Wake asks for another pass. It may be called from any goroutine.
func (p *Pass) Wake() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// After asks for another pass within d, for what no watch will report.
func (p *Pass) After(d time.Duration) { p.next = min(p.next, d) }

// OK reports whether err is nil. If not, it logs it and asks for a retry.
func (p *Pass) OK(err error) bool {
	if err != nil && p.Err() == nil {
		p.cache.log.Printf("%s: %v", p.name, err)
		p.After(retry)
	}
	return err == nil
}

// Once does work unless it has already succeeded for this key with these inputs.
func (p *Pass) Once(key string, inputs any, work func() error) bool {
	text, err := json.Marshal(inputs)
	if !p.OK(err) {
		return false
	}
	if p.written[key] == string(text) {
		return true
	}
	if err := work(); err != nil {
		return p.OK(fmt.Errorf("%s: %w", key, err))
	}
	p.written[key] = string(text)
	return true
}

// Forget makes Once do its work again.
func (p *Pass) Forget(key string) { delete(p.written, key) }

// SetStatus writes an object's status, if it differs from what this loop wrote last.
func (k Kind[T]) SetStatus(p *Pass, object metav1.Object, status any) bool {
	return p.Once(fmt.Sprintf("status of %s %s (%s)", k.Kind, object.GetName(), object.GetUID()), status, func() error {
		return ignoreNotFound(k.PatchStatus(p, p.Client, object.GetNamespace(), object.GetName(), status))
	})
}

// Ensure applies an object if it is missing, or differs from what this loop applied last.
func (k Kind[T]) Ensure(p *Pass, object *T) bool {
	meta := any(object).(metav1.Object)
	key := k.Kind + " " + meta.GetNamespace() + "/" + meta.GetName()
	if k.Find(p, meta.GetNamespace(), meta.GetName()) == nil {
		p.Forget(key)
	}
	return p.Once(key, object, func() error {
		u, err := k.encode(object)
		if err != nil {
			return err
		}
		return p.Client.Apply(p, p.name, u)
	})
}

// CreateAs creates an object that is missing, as the given user, and returns any refusal.
// An empty user is the lab's administrator.
func (k Kind[T]) CreateAs(p *Pass, user string, object *T) error {
	meta := any(object).(metav1.Object)
	if k.Find(p, meta.GetNamespace(), meta.GetName()) != nil {
		return nil
	}
	_, err := k.Create(p, p.Client.As(user), object)
	if apierrors.IsAlreadyExists(err) || p.OK(err) {
		return nil
	}
	return err
}

// Remove deletes this very object, and never a successor of the same name.
func (k Kind[T]) Remove(p *Pass, object metav1.Object) {
	p.OK(k.Delete(p, p.Client, object.GetNamespace(), object.GetName(), metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(object.GetUID()))}))
}
