package cluster

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"coldstart/internal/bucket"
	"coldstart/lab/cluster/internal/kube"
)

type (
	backupLocation = kube.Object[struct {
		AccessMode string `json:"accessMode"`
		Storage    struct {
			Bucket string `json:"bucket"`
			Prefix string `json:"prefix"`
		} `json:"objectStorage"`
		Config map[string]string `json:"config"`
	}, unread]

	backup = kube.Object[struct {
		Excluded []string              `json:"excludedNamespaces,omitempty"`
		Selector *metav1.LabelSelector `json:"labelSelector,omitempty"`
		Location string                `json:"storageLocation,omitempty"`
		TTL      metav1.Duration       `json:"ttl"`
	}, veleroStatus]

	restore = kube.Object[struct {
		Backup     string   `json:"backupName"`
		Namespaces []string `json:"includedNamespaces"`
		Resources  []string `json:"includedResources"`
	}, veleroStatus]

	veleroStatus struct {
		Phase      string       `json:"phase,omitempty"`
		Reason     string       `json:"failureReason,omitempty"`
		Started    *metav1.Time `json:"startTimestamp,omitempty"`
		Completed  *metav1.Time `json:"completionTimestamp,omitempty"`
		Expiration *metav1.Time `json:"expiration,omitempty"`
	}
)

var (
	backupLocations = kube.Custom[backupLocation]("velero.io/v1", "BackupStorageLocation", "backupstoragelocations")
	backups         = kube.Custom[backup]("velero.io/v1", "Backup", "backups")
	restores        = kube.Custom[restore]("velero.io/v1", "Restore", "restores")
)

// VeleroClaimsFile holds a backup's claims, where Velero has an archive and a repository of their data.
const VeleroClaimsFile = "claims.json"

const notBackedUp = "velero.io/exclude-from-backup"

// store is one backup location.
type store struct {
	*bucket.Bucket
	*backupLocation
}

func (s store) key(backup, file string) string {
	return path.Join(s.Spec.Storage.Prefix, "backups", backup, file)
}

func (s store) read(ctx context.Context, backup, file string, into any) error {
	var text bytes.Buffer
	if err := s.Get(ctx, s.key(backup, file), &text); err != nil {
		return err
	}
	return json.Unmarshal(text.Bytes(), into)
}

func (s store) write(ctx context.Context, backup, file string, value any) error {
	text, err := json.Marshal(value)
	if strings.HasSuffix(file, ".gz") {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(text) // Close reports any failure
		err, text = errors.Join(err, w.Close()), packed.Bytes()
	}
	return errors.Join(err, s.Put(ctx, s.key(backup, file), bytes.NewReader(text)))
}

// reconcileVelero keeps backups of claims, with no data, in the layout that Velero
// gives a bucket. Like Velero, it takes in every backup that it finds in a
// location, and deletes the expired ones unless the location is read-only. It runs no Schedule.
func reconcileVelero(p *kube.Pass) {
	server := running(p, "velero")
	if server == nil || !backupLocations.Served(p) || !backups.Served(p) || !restores.Served(p) {
		return
	}
	p.After(3 * time.Second)
	stores := map[string]store{}
	for _, location := range backupLocations.All(p) {
		config := bucket.Config{Endpoint: location.Spec.Config["s3Url"], Region: location.Spec.Config["region"], Name: location.Spec.Storage.Bucket}
		config.AccessKey, config.SecretKey = veleroKeys(p, server)
		if s := (store{bucket.Open(config), location}); s.sync(p) == nil {
			stores[location.Name] = s
			p.Once("location "+string(location.UID), nil, func() error {
				return backupLocations.Patch(p, p.Client, location.Namespace, location.Name, map[string]veleroStatus{"status": {Phase: "Available"}})
			})
		}
	}
	for _, b := range backups.All(p) {
		for _, s := range stores {
			if b.Status.Phase == "" && b.Spec.Location == s.Name && s.Spec.AccessMode != "ReadOnly" {
				p.Once("backup "+string(b.UID), nil, func() error { return s.backUp(p, *b) })
			}
		}
	}
	for _, r := range restores.All(p) {
		if r.Status.Phase == "" {
			p.Once("restore "+string(r.UID), nil, func() error {
				status := veleroStatus{Phase: "Completed"}
				if err := runRestore(p, stores, r); err != nil {
					status = veleroStatus{Phase: "Failed", Reason: err.Error()}
				}
				status.Completed = new(metav1.Now())
				return restores.Patch(p, p.Client, r.Namespace, r.Name, map[string]veleroStatus{"status": status})
			})
		}
	}
}

// veleroKeys reads the AWS credentials file in the Secret that the server was given.
func veleroKeys(p *kube.Pass, server *corev1.Pod) (access, secret string) {
	for _, ref := range references(server) {
		data, _ := ref.read(p, server.Namespace) // without keys, the bucket refuses
		for line := range strings.Lines(data["cloud"]) {
			switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
			case "aws_access_key_id":
				access = value
			case "aws_secret_access_key":
				secret = value
			}
		}
	}
	return access, secret
}

func (s store) sync(p *kube.Pass) error {
	ctx, cancel := context.WithTimeout(p, 10*time.Second)
	defer cancel()
	entries, err := s.List(ctx, s.key("", ""))
	for _, e := range entries {
		var b backup
		if s.read(ctx, e.Name, "velero-backup.json", &b) != nil {
			continue
		}
		b.ObjectMeta, b.Spec.Location = metav1.ObjectMeta{Name: e.Name, Namespace: s.Namespace}, s.Name
		_ = backups.CreateAs(p, "", &b) // which logs and retries a failure
		// The API goes first, since this loop outlives a destroyed cluster by some seconds.
		if b.Status.Expiration.Before(new(metav1.Now())) && s.Spec.AccessMode != "ReadOnly" &&
			p.OK(backups.Patch(p, p.Client, s.Namespace, e.Name, map[string]veleroStatus{"status": {Phase: "Deleting"}})) {
			p.OK(errors.Join(s.Delete(ctx, s.key(e.Name, "velero-backup.json")), s.Delete(ctx, s.key(e.Name, VeleroClaimsFile))))
		}
	}
	return err
}

func (s store) backUp(p *kube.Pass, b backup) error {
	var claims []corev1.PersistentVolumeClaim
	var names []string
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(b.Spec.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return err
	}
	var failures error
	for _, claim := range kube.Claims.All(p) {
		if slices.Contains(b.Spec.Excluded, claim.Namespace) || claim.Labels[notBackedUp] == "true" || !selector.Matches(labels.Set(claim.Labels)) {
			continue
		}
		if err := expose(p, claim); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s/%s: %w", claim.Namespace, claim.Name, err))
			continue
		}
		claims, names = append(claims, *claim), append(names, claim.Namespace+"/"+claim.Name)
	}
	now := metav1.Now()
	b.Status = veleroStatus{Phase: "Completed", Started: &now, Completed: &now, Expiration: new(metav1.NewTime(now.Add(b.Spec.TTL.Duration)))}
	if failures != nil {
		b.Status.Phase, b.Status.Reason = "PartiallyFailed", failures.Error()
	}
	if err := errors.Join(
		s.write(p, b.Name, VeleroClaimsFile, claims),
		s.write(p, b.Name, b.Name+"-resource-list.json.gz", map[string][]string{"v1/PersistentVolumeClaim": names}),
		s.write(p, b.Name, "velero-backup.json", b),
	); err != nil {
		return err
	}
	return backups.Patch(p, p.Client, b.Namespace, b.Name, map[string]veleroStatus{"status": b.Status})
}

// expose says why the data mover could not read a claim. It reads a clone, in the class that the node agent's configuration gives.
func expose(p *kube.Pass, claim *corev1.PersistentVolumeClaim) error {
	if claim.Status.Phase != corev1.ClaimBound || claim.Spec.StorageClassName == nil {
		return errors.New("the claim has no volume with a storage class")
	}
	var config struct {
		BackupPVC map[string]struct{ StorageClass string }
	}
	for _, agent := range readyPods(p, "velero") {
		for _, arg := range agent.Spec.Containers[0].Args {
			if name, found := strings.CutPrefix(arg, "--node-agent-configmap="); found {
				data, err := reference{name: name}.read(p, agent.Namespace)
				for _, text := range data {
					err = errors.Join(err, json.Unmarshal([]byte(text), &config))
				}
				if err != nil {
					return fmt.Errorf("the node agent cannot start: %w", err)
				}
			}
		}
	}
	name := cmp.Or(config.BackupPVC[*claim.Spec.StorageClassName].StorageClass, *claim.Spec.StorageClassName)
	class := kube.StorageClasses.Find(p, "", name)
	if class == nil {
		return fmt.Errorf("its clone's class %s does not exist", name)
	}
	clone, err := newVolume(class, claim.Spec.Resources.Requests.Storage().Value())
	if l, runs := openLonghorn(p); err == nil && (!runs || l.place(clone, nil) == nil) {
		return fmt.Errorf("no disk has room for its clone in class %s", name)
	}
	return err
}

// runRestore makes each claim anew, with its labels and annotations. As Velero
// does, it makes a missing namespace, drops owners, and leaves a claim that exists.
func runRestore(p *kube.Pass, stores map[string]store, r *restore) error {
	b := backups.Find(p, r.Namespace, r.Spec.Backup)
	if b == nil || stores[b.Spec.Location].Bucket == nil {
		return fmt.Errorf("backup %s is in no available location", r.Spec.Backup)
	}
	var claims []corev1.PersistentVolumeClaim
	if err := stores[b.Spec.Location].read(p, b.Name, VeleroClaimsFile, &claims); err != nil {
		return fmt.Errorf("error downloading backup: %w", err)
	}
	included := func(list []string, item string) bool { return len(list) == 0 || slices.Contains(list, item) }
	for _, claim := range claims {
		if !included(r.Spec.Namespaces, claim.Namespace) || !included(r.Spec.Resources, "persistentvolumeclaims") {
			continue
		}
		claim.ObjectMeta = metav1.ObjectMeta{Name: claim.Name, Namespace: claim.Namespace, Labels: claim.Labels, Annotations: claim.Annotations}
		metav1.SetMetaDataLabel(&claim.ObjectMeta, "velero.io/restore-name", r.Name)
		delete(claim.Annotations, "pv.kubernetes.io/bind-completed")
		delete(claim.Annotations, "pv.kubernetes.io/bound-by-controller")
		claim.Spec.VolumeName, claim.Status = "", corev1.PersistentVolumeClaimStatus{}
		if err := errors.Join(
			kube.Namespaces.CreateAs(p, "", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: claim.Namespace}}),
			kube.Claims.CreateAs(p, "", &claim),
		); err != nil {
			return err
		}
	}
	return nil
}
