package kube

import (
	"cmp"
	"context"
	"log"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

// Cache holds one watch per kind, shared by all loops and started on first use.
type Cache struct {
	ctx      context.Context
	client   *Client
	metadata metadata.Interface
	log      *log.Logger
	watches  sync.Map // a Kind to its func() *watched
}

type watched struct {
	informer cache.SharedIndexInformer
	readers  sync.Map // set of *Pass
}

// NewCache returns a cache whose watches last as long as the context.
func NewCache(ctx context.Context, client *Client, logger *log.Logger) (*Cache, error) {
	meta, err := metadata.NewForConfig(client.config)
	return &Cache{ctx: ctx, client: client, metadata: meta, log: logger}, err
}

func (k Kind[T]) start(c *Cache) *watched {
	var example runtime.Object = &unstructured.Unstructured{}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return k.in(c.client, "").List(ctx, o)
		},
		WatchFuncWithContext: k.in(c.client, "").Watch,
	}
	if k.Plural == CRDs.Plural { // whole CRDs run to megabytes
		names := c.metadata.Resource(k.resource())
		example = &metav1.PartialObjectMetadata{}
		source.ListWithContextFunc = func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return names.List(ctx, o) }
		source.WatchFuncWithContext = func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) { return names.Watch(ctx, o) }
	}
	w := &watched{informer: cache.NewSharedIndexInformer(source, example, 0, nil)}
	wake := func(any) {
		for reader := range w.readers.Range {
			reader.(*Pass).Wake()
		}
	}
	// These three fail only on an informer that has already started.
	_ = w.informer.SetTransform(func(item any) (any, error) {
		u, raw := item.(*unstructured.Unstructured)
		if !raw {
			return item, nil
		}
		u.SetManagedFields(nil)
		object, err := decode[T](u, nil)
		if err != nil { // one mistyped field must not end the watch; the other fields are decoded
			c.log.Printf("%s %s: %v", k.Kind, u.GetName(), err)
		}
		return object, nil
	})
	_ = w.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { c.log.Printf("watching %s: %v", k.Plural, err) })
	_, _ = w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: wake, DeleteFunc: wake, UpdateFunc: func(_, item any) { wake(item) }})
	go w.informer.RunWithContext(c.ctx)
	return w
}

// Served reports whether the kind is built in, or its CRD exists.
func (k Kind[T]) Served(p *Pass) bool {
	group := k.resource().Group
	builtIn := !strings.Contains(group, ".") || slices.Contains([]string{"storage.k8s.io", "coordination.k8s.io", "apiextensions.k8s.io"}, group)
	return builtIn || CRDs.Find(p, "", k.CRD()) != nil
}

// store is nil while the kind is not served. Reading it subscribes the loop to the kind.
func (k Kind[T]) store(p *Pass) cache.Store {
	if !k.Served(p) {
		return nil
	}
	start, known := p.cache.watches.Load(k)
	if !known {
		start, _ = p.cache.watches.LoadOrStore(k, sync.OnceValue(func() *watched { return k.start(p.cache) }))
	}
	w := start.(func() *watched)()
	w.readers.LoadOrStore(p, nil)
	if !w.informer.HasSynced() {
		// An unfilled store would read as "all gone", and a controller would act on that.
		_ = wait.PollUntilContextCancel(p, 20*time.Millisecond, true, func(context.Context) (bool, error) {
			return w.informer.HasSynced() || !k.Served(p), nil
		})
	}
	return w.informer.GetStore()
}

// All returns the cached objects by namespace and name. They are shared: do not change them.
func (k Kind[T]) All(p *Pass) []*T {
	store := k.store(p)
	if store == nil {
		return nil
	}
	items := store.List()
	slices.SortFunc(items, func(a, b any) int {
		x, y := a.(metav1.Object), b.(metav1.Object)
		return cmp.Or(cmp.Compare(x.GetNamespace(), y.GetNamespace()), cmp.Compare(x.GetName(), y.GetName()))
	})
	objects := make([]*T, len(items))
	for i, item := range items {
		objects[i] = item.(*T)
	}
	return objects
}

// Find returns one cached object, or nil.
func (k Kind[T]) Find(p *Pass, namespace, name string) *T {
	store := k.store(p)
	if store == nil {
		return nil
	}
	item, _, _ := store.GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := item.(*T)
	return object
}

// Meta is Find for callers that take any kind.
func (k Kind[T]) Meta(p *Pass, namespace, name string) metav1.Object {
	if object := k.Find(p, namespace, name); object != nil {
		return any(object).(metav1.Object)
	}
	return nil
}
