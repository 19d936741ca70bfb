//go:build linux

package drills

import (
	"context"
	"errors"

	"coldstart/lab/harness"
)

func init() {
	register(Drill{
		Name: "doctor-before-up",
		Claim: "before any VM exists, the doctor finds a bad token, privilege, storage, bridge or address, and is otherwise silent; " +
			"after a first update that failed, it says why the founder does not start",
		Setup: &Setup{Stack: "prod", Set: lean},
		Run:   doctorBeforeUp,
	})
}

func doctorBeforeUp(ctx context.Context, l *harness.Lab) error {
	fit, err := l.ReadStack()
	if err := errors.Join(err, doctorIsSilent(ctx, l)); err != nil {
		return err
	}
	s := l.Settings
	leave, err := l.Occupy(s.Servers[1].Address)
	if err != nil {
		return err
	}
	l.Proxmox.Withhold("VM.Config.Disk")
	if err := l.EditStack(
		"image.datastore=local-lvm", "servers[0].bridge=vmbr9", "git.url=ssh://git@"+s.Network.IngressAddress.String()+"/lab.git",
		"platform.backups={enabled: true, bucket: backups, endpoint: 'http://"+l.Proxmox.HostAddress(s.Servers[2].Host).String()+":9000'}",
	); err != nil {
		return err
	}
	if _, err := (doctorCall{}).finds(ctx, l, map[string]string{
		"proxmox-privileges proxmoxToken":       "lacks VM.Config.Disk on /vms/",
		"proxmox-storage local-lvm":             "content type import",
		"proxmox-bridge vmbr9":                  "one of: vmbr0",
		"address-in-use servers[1].address":     s.Servers[1].Address.String(),
		"shared-fate git.url":                   "on this cluster",
		"shared-fate platform.backups.endpoint": "Proxmox host " + s.Servers[2].Host,
	}); err != nil {
		return err
	}

	l.Proxmox.Withhold()
	if err := errors.Join(leave(), l.WriteStack(fit), l.SetSecrets(ctx, map[string]string{"proxmoxToken": "coldstart@pve!lab=a-revoked-token"})); err != nil {
		return err
	}
	if _, err := (doctorCall{}).finds(ctx, l, map[string]string{"proxmox-access proxmoxToken": "rejects the token"}); err != nil {
		return err
	}
	if len(l.Proxmox.Guests()) > 0 {
		return errors.New("the doctor made a VM")
	}
	if err := errors.Join(l.WriteStack(fit), doctorIsSilent(ctx, l)); err != nil {
		return err
	}
	return doctorOnFailedFounding(ctx, l)
}

func doctorOnFailedFounding(ctx context.Context, l *harness.Lab) error {
	founder, second := l.Settings.Servers[0].Name, l.Settings.Servers[1].Name
	return steps(
		func() error {
			return l.EditStack("k3s.serverConfig={kube-apiserver-arg: [audit-log-maxge=7]}", "timeouts.join=20s")
		},
		func() error { return harness.Refused(l.Up(ctx))("not serving on " + founder) },
		func() error { return l.Kill(second) },
		func() error {
			return doctorCall{}.comesToFind(ctx, l, map[string]string{
				"unfinished-update state": "failed or was refused", "node-down " + founder: "audit-log-maxge", "node-down " + second: "qm start",
			})
		},
	)
}
