package stacks

// Checked returns the program with gitops/ read and checked once, for a test that runs many updates.
func (p Program) Checked() (_ Program, err error) {
	if p.manifests, err = readManifests(p.Dir, p.Settings); err == nil {
		p.manifests.checkSecrets = func() error { return nil }
	}
	return p, err
}

// Restoring returns the program as `coldstart restore etcd` runs it, for tests that cannot share the environment.
func (p Program) Restoring(request string) Program {
	p.restore = request
	return p
}
