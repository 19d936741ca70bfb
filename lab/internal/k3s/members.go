package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	etcdRoleLabel     = "node-role.kubernetes.io/etcd"
	memberAnnotation  = "etcd.k3s.cattle.io/node-name"
	addressAnnotation = "etcd.k3s.cattle.io/node-address"
	removeAnnotation  = "etcd.k3s.cattle.io/remove"
	removedAnnotation = "etcd.k3s.cattle.io/removed-node-name"
	nodeFinalizer     = "wrangler.cattle.io/node"
)

// fields is part of a merge patch, in which nil deletes.
type fields = map[string]any

func (s *server) labelNode(ctx context.Context) error {
	return s.admin.Patch(ctx, nodesPath+s.name, fields{"metadata": fields{
		"labels":      fields{"node-role.kubernetes.io/control-plane": "true", etcdRoleLabel: "true"},
		"annotations": fields{memberAnnotation: s.member, addressAnnotation: s.address, removedAnnotation: nil},
	}})
}

// reconcileNodes takes a node out of etcd when it is annotated or deleted, and forgets a deleted
// node's password. Every server does so for the others. As in k3s, nothing else removes a voter.
func (s *server) reconcileNodes(ctx context.Context) error {
	var nodes metav1.PartialObjectMetadataList
	err := s.admin.Get(ctx, "/api/v1/nodes?resourceVersion=0", &nodes)
	for _, n := range nodes.Items {
		patch := fields{"resourceVersion": n.ResourceVersion}
		_, isServer := n.Labels[etcdRoleLabel]
		isMember, held := isServer && n.Annotations[removedAnnotation] == "", slices.Contains(n.Finalizers, nodeFinalizer)
		var failed error
		switch leaving := n.DeletionTimestamp != nil; {
		case !leaving && !held:
			patch["finalizers"] = append(n.Finalizers, nodeFinalizer)
		case n.Name == s.name:
			continue
		case leaving && held:
			patch["finalizers"] = slices.DeleteFunc(n.Finalizers, func(f string) bool { return f == nodeFinalizer })
			if isMember {
				failed = s.removeMember(ctx, n.ObjectMeta)
			}
			if failed == nil {
				failed = s.admin.Do(ctx, http.MethodDelete, secretsPath+"/"+passwordSecret(n.Name), nil, nil)
			}
		case isMember && strings.EqualFold(n.Annotations[removeAnnotation], "true"):
			patch["annotations"] = fields{removedAnnotation: n.Annotations[memberAnnotation], removeAnnotation: nil, memberAnnotation: nil, addressAnnotation: nil}
			failed = s.removeMember(ctx, n.ObjectMeta)
		default:
			continue
		}
		if failed == nil || apierrors.IsNotFound(failed) {
			failed = s.admin.Patch(ctx, nodesPath+n.Name, fields{"metadata": patch})
		}
		if !apierrors.IsConflict(failed) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// removeMember removes the member that has both the name and the address in a Node's annotations.
func (s *server) removeMember(ctx context.Context, node metav1.ObjectMeta) error {
	name, named := node.Annotations[memberAnnotation]
	address, addressed := node.Annotations[addressAnnotation]
	if !named || !addressed {
		return fmt.Errorf("node name or address annotation for node %s not found", node.Name)
	}
	members, err := s.etcd.members(ctx)
	i := slices.IndexFunc(members, func(m Member) bool { return name != "" && m.Name == name && m.host() == address })
	if i < 0 {
		return err
	}
	var status struct{ Leader string }
	if err := s.etcd.Post(ctx, "/v3/maintenance/status", struct{}{}, &status); err != nil {
		return err
	}
	next := slices.IndexFunc(members, func(m Member) bool { return !m.IsLearner && m.Name != name })
	if status.Leader == members[i].ID && next >= 0 {
		leader := dialEtcd(address)
		defer leader.Close()
		if err := leader.Post(ctx, "/v3/maintenance/transfer-leadership", map[string]string{"targetID": members[next].ID}, nil); err != nil {
			return err
		}
	}
	_, err = s.etcd.change(ctx, "remove", Member{ID: members[i].ID})
	return err
}

// dropStalledLearners removes a member that has stayed a learner for five minutes.
func (s *server) dropStalledLearners(ctx context.Context) error {
	members, err := s.etcd.members(ctx)
	for _, m := range members {
		if s.firstSeen[m.ID] = cmp.Or(s.firstSeen[m.ID], time.Now()); m.IsLearner && time.Since(s.firstSeen[m.ID]) > 5*time.Minute {
			log.Printf("Removing the stalled learner at %s", m.host())
			_, err = s.etcd.change(ctx, "remove", Member{ID: m.ID})
		}
	}
	return err
}
