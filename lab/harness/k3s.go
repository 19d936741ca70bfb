package harness

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"

	"coldstart/internal/catalog"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/toolbox"
)

const k3sReleases = "github.com/k3s-io/k3s/releases/download"

// k3sInput names a k3s release among a lab's inputs.
func k3sInput(version string) string { return "k3s " + version }

// prepareK3s adds what real k3s needs to the options: its releases, and the images that its kubelets run.
func (h *Host) prepareK3s(ctx context.Context, o *Options) error {
	s, err := o.settings()
	if err != nil {
		return err
	}
	versions := []string{s.Versions.K3s}
	if o.FromEarlierK3s {
		earlier, err := k3s.Patch(s.Versions.K3s, -1)
		if err != nil {
			return err
		}
		versions, o.Set = append(versions, earlier), append(slices.Clone(o.Set), "versions.k3s="+earlier)
	}
	for _, version := range versions {
		if _, missing := o.overlaid(k3sReleases + "/" + version + "/" + toolbox.K3sFile()); missing != nil {
			if o.Inputs[k3sInput(version)], err = h.box.K3s(ctx, version); err != nil {
				return err
			}
		}
	}
	o.Tools = append([]string{"kube-proxy"}, o.Tools...)

	wanted := toolbox.Wanted{K3s: s.Versions.K3s, KubeVip: s.Versions.KubeVip, KubeVipProgram: o.Real["kube-vip"]}
	apps, err := catalog.Definitions(o.Project, s)
	for _, app := range apps {
		if app.Image != "" {
			wanted.Apps = append(wanted.Apps, app.Image)
		}
	}
	return cmp.Or(err, h.box.Progress.Step("gather the container images", func() (err error) {
		o.Registry, err = h.box.Images(ctx, wanted)
		return err
	}))
}

// overlaid returns the user's own file for an address.
func (o Options) overlaid(address string) ([]byte, error) {
	if o.Overlay == "" {
		return nil, fs.ErrNotExist
	}
	return fs.ReadFile(os.DirFS(o.Overlay), address)
}

// ServeK3s makes the mirror serve binary, with a matching checksum, as a k3s
// release. Nil restores the stand-in.
func (l *Lab) ServeK3s(version string, binary []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.releases[version] = binary
}

// k3sBinary returns a release, or nil. The first that has it wins: a drill, the overlay, this machine, the stand-in.
func (l *Lab) k3sBinary(version string) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.releases[version] == nil {
		binary, missing := l.overlaid(k3sReleases + "/" + version + "/" + toolbox.K3sFile())
		if missing != nil {
			binary, missing = os.ReadFile(l.Inputs[k3sInput(version)])
		}
		if missing != nil && !l.RealK3s && k3s.IsRelease(version) {
			binary = k3s.Binary(version)
		}
		l.releases[version] = binary
	}
	return l.releases[version]
}

func (l *Lab) serveK3s(w http.ResponseWriter, r *http.Request) {
	binary := l.k3sBinary(r.PathValue("version"))
	own, missing := l.overlaid(strings.TrimPrefix(r.URL.Path, "/"))
	switch file := r.PathValue("file"); {
	case missing == nil:
		_, _ = w.Write(own)
	case binary == nil:
		http.NotFound(w, r)
	case file == "k3s", file == "k3s-arm64":
		_, _ = w.Write(binary)
	case file == "sha256sum-amd64.txt", file == "sha256sum-arm64.txt":
		_, _ = w.Write(k3s.Checksums(binary))
	default:
		http.NotFound(w, r)
	}
}

// webhook has every new pod shown to the lab's registry.
const webhook = `apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: lab-stand-ins}
webhooks:
  - name: stand-ins.lab.coldstart.dev
    clientConfig: {url: "https://%s", caBundle: %s}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
    admissionReviewVersions: [v1]
    sideEffects: None
`

// shareWebhook leaves the webhook's manifest where each real k3s server finds it, and applies it before its own.
func shareWebhook(ca []byte) error {
	return cmp.Or(os.MkdirAll(machine.Manifests, 0o755),
		os.WriteFile(machine.Manifests+"/00-lab.yaml", fmt.Appendf(nil, webhook, webhookAddress, base64.StdEncoding.EncodeToString(ca)), 0o644))
}
