package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"filippo.io/age"

	"coldstart/lab/internal/proc"
)

// makeSecrets does what an owner does before a first up: coldstart vendor, coldstart secrets init and pulumi config set,
// all with throw-away values. So the lab never needs or sees the owner's own.
func (l *Lab) makeSecrets(ctx context.Context, proxmoxToken string) error {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	env := []string{"SOPS_AGE_KEY=" + identity.String()}
	coldstart := func(args ...string) (string, error) {
		cmd := l.Command(ctx, "coldstart", append(args, "--stack", l.Stack)...)
		cmd.Env = append(cmd.Env, env...)
		return proc.Output(cmd)
	}
	var list struct {
		Values []struct {
			ID, Env   string
			Generated bool
		}
	}
	_, vendorErr := coldstart("vendor")
	text, err := coldstart("secrets", "list", "--json")
	if err := cmp.Or(vendorErr, err, json.Unmarshal([]byte(text), &list)); err != nil {
		return err
	}
	values := map[string]string{}
	for _, value := range list.Values {
		// A URL passes for a token or a password too, but not for base64, nor inside an S3 signature.
		if values[value.ID] = "https://throw-away.invalid/" + rand.Text(); strings.Contains(value.Env, "TSIG") || strings.Contains(value.Env, "ACCESS_KEY") {
			values[value.ID] = rand.Text()[:24]
		}
		if !value.Generated {
			env = append(env, value.Env+"="+values[value.ID])
		}
	}
	if _, err := coldstart("secrets", "init"); err != nil {
		return err
	}

	secrets := map[string]string{"proxmoxToken": proxmoxToken, "sshPrivateKey": l.sshKey, "gitPrivateKey": l.Git.DeployKey, "ageKey": identity.String()}
	s3Keys := map[string]string{}
	if l.Settings.Etcd.S3.Bucket != "" {
		secrets["etcdS3AccessKey"], secrets["etcdS3SecretKey"] = "marker-"+rand.Text(), "marker-"+rand.Text()
		s3Keys[secrets["etcdS3AccessKey"]] = secrets["etcdS3SecretKey"]
	}
	if inBucket(l.Settings) {
		s3Keys[values["backup-access-key"]] = values["backup-secret-key"]
	}
	if l.S3 {
		err = l.startS3(ctx, s3Keys)
	}
	args := []string{"config", "set-all"}
	for key, value := range secrets {
		l.Mark(key, strings.TrimSpace(value))
		args = append(args, "--secret", fmt.Sprint(key, "=", value))
	}
	_, setErr := l.Pulumi(ctx, args...)
	return cmp.Or(err, setErr, l.Follow())
}
