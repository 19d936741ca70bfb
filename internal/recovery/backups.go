package recovery

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"coldstart/components/record"
	"coldstart/internal/bucket"
	"coldstart/internal/secrets"
	"coldstart/internal/tiers"
)

const completed = "Completed"

// Backup is one of Velero's backups, as the bucket has it.
type Backup struct {
	Name  string    `json:"name"`
	Taken time.Time `json:"taken"`
	// Phase is Velero's word for how it ended.
	Phase string `json:"phase"`
	// Folder is that of the cluster that took it, and Own is true if that is this cluster.
	Folder string `json:"folder"`
	Own    bool   `json:"own"`
}

func (b Backup) key(file string) string { return path.Join(b.Folder, "backups", b.Name, file) }

// Backups reads the bucket itself, so it works before there is a cluster.
type Backups struct {
	bucket *bucket.Bucket
	// All are those of every cluster that the stack has had, oldest first.
	All []Backup
}

// Backups lists the stack's backups, with the keys in its encrypted secrets.
func (s *Session) Backups(ctx context.Context) (*Backups, error) {
	c := s.Settings.Platform.Backups
	if !c.Enabled {
		return nil, errors.New("platform.backups.enabled is false; switch it on, with the bucket that holds the backups")
	}
	vault, err := secrets.Open(s.CLI.Dir, s.Settings)
	if err != nil {
		return nil, err
	}
	if err := vault.Unlock(ctx, secrets.PulumiConfig{ProjectDir: s.CLI.Dir, Settings: s.Settings}, os.Getenv("SOPS_AGE_KEY")); err != nil {
		return nil, err
	}
	access, errAccess := vault.Get("backup-access-key")
	secret, errSecret := vault.Get("backup-secret-key")
	own, errOwn := record.Get[string](s.Snapshot, record.Cluster+tiers.BackupRecord)
	if err := errors.Join(errAccess, errSecret, errOwn); err != nil {
		return nil, err
	}
	if own == nil {
		own = new(string)
	}
	b := bucket.Open(bucket.Config{Endpoint: c.Endpoint, Region: c.Region, Name: c.Bucket, AccessKey: access, SecretKey: secret})
	return listBackups(ctx, b, tiers.Vars(s.Settings)[tiers.BackupPrefix], *own)
}

func listBackups(ctx context.Context, b *bucket.Bucket, prefix, own string) (*Backups, error) {
	clusters, err := b.List(ctx, prefix)
	if err != nil {
		return nil, err
	}
	all := []Backup{}
	for _, cluster := range clusters {
		folder := path.Join(prefix, cluster.Name)
		entries, err := b.List(ctx, folder+"/backups")
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			backup := Backup{Name: e.Name, Folder: folder, Own: cluster.Name == own, Phase: "Unreadable"}
			var text bytes.Buffer
			if err := b.Get(ctx, backup.key("velero-backup.json"), &text); errors.Is(err, bucket.ErrNotFound) {
				continue // being written, or deleted
			} else if err != nil {
				return nil, err
			}
			var object struct {
				Status struct {
					Phase          string
					StartTimestamp time.Time
				}
			}
			if json.Unmarshal(text.Bytes(), &object) == nil {
				backup.Phase, backup.Taken = object.Status.Phase, object.Status.StartTimestamp
			}
			all = append(all, backup)
		}
	}
	slices.SortStableFunc(all, func(a, b Backup) int { return a.Taken.Compare(b.Taken) })
	return &Backups{bucket: b, All: all}, nil
}

// choose returns the named backup, or else the newest that completed. It does not
// guess between clusters: a rebuilt one's newest backup may be of empty volumes.
func (b *Backups) choose(name string) (Backup, error) {
	const list = "see `coldstart restore volumes --list`"
	usable := slices.DeleteFunc(slices.Clone(b.All), func(b Backup) bool { return name != b.Name && (name != "" || b.Phase != completed) })
	if len(usable) == 0 && name != "" {
		return Backup{}, fmt.Errorf("there is no backup %q; %s", name, list)
	} else if len(usable) == 0 {
		return Backup{}, errors.New("the bucket holds no completed backup of this stack; " + list)
	}
	newest := usable[len(usable)-1]
	switch {
	case newest.Phase != completed && newest.Phase != "PartiallyFailed":
		return Backup{}, fmt.Errorf("backup %s is %s, and cannot be restored; %s", newest.Name, newest.Phase, list)
	case name == "" && slices.ContainsFunc(usable, func(b Backup) bool { return b.Folder != newest.Folder }):
		return Backup{}, errors.New("the bucket holds backups of more than one cluster of this stack, so name one with --backup; " + list)
	}
	return newest, nil
}

// claims returns, as sorted NAMESPACE/NAME, the backup's claims in the namespaces, or all for none.
func (b *Backups) claims(ctx context.Context, backup Backup, namespaces []string) ([]string, error) {
	var packed bytes.Buffer
	if err := b.bucket.Get(ctx, backup.key(backup.Name+"-resource-list.json.gz"), &packed); err != nil {
		return nil, err
	}
	var resources struct {
		Claims []string `json:"v1/PersistentVolumeClaim"`
	}
	unpacked, err := gzip.NewReader(&packed)
	if err == nil {
		err = json.NewDecoder(unpacked).Decode(&resources)
	}
	if err != nil {
		return nil, fmt.Errorf("backup %s has a damaged list of resources: %w", backup.Name, err)
	}
	present := namespacesOf(resources.Claims)
	if len(present) == 0 {
		return nil, fmt.Errorf("backup %s holds no volume", backup.Name)
	}
	for _, namespace := range namespaces {
		if !slices.Contains(present, namespace) {
			return nil, fmt.Errorf("backup %s holds no volume of %q, only of %s", backup.Name, namespace, strings.Join(present, ", "))
		}
	}
	return slices.DeleteFunc(slices.Sorted(slices.Values(resources.Claims)), func(claim string) bool {
		return len(namespaces) > 0 && !slices.Contains(namespaces, path.Dir(claim))
	}), nil
}

func namespacesOf(claims []string) []string {
	var namespaces []string
	for _, claim := range claims {
		namespaces = append(namespaces, path.Dir(claim))
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}
