package settings

// Recovery is what `coldstart restore` sets while it works.
type Recovery struct {
	HoldApps bool `key:"holdApps" doc:"Suspend the app tiers and Keycloak, so that they make no empty volumes. coldstart restore volumes sets it, and clears it once the data is back."`
}

// SnapshotFolder is where in etcd.s3's bucket the stack's snapshots go.
func (s *Settings) SnapshotFolder() string { return "etcd/" + s.Stack }
