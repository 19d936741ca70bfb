package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing/fstest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/proc"
)

// releaseFlags name a HelmRelease's release. Helm's command keeps the history beside the release, so a label says where it belongs.
func releaseFlags(hr *helmRelease) []string {
	name := strings.TrimPrefix(hr.Spec.TargetNamespace+"-"+hr.Name, "-")
	return []string{cmp.Or(hr.Spec.ReleaseName, name), "--namespace=" + cmp.Or(hr.Spec.TargetNamespace, hr.Namespace)}
}

func storageOf(hr *helmRelease) string { return cmp.Or(hr.Spec.StorageNamespace, hr.Namespace) }

// helm runs the real Helm in a folder. Policies tell who made an object, so it acts under the controller's name.
func (s *session) helm(ctx context.Context, dir, verb string, hr *helmRelease, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "helm", slices.Concat([]string{verb}, releaseFlags(hr), args, []string{"--no-hooks", "--qps=1000", "--burst-limit=1000"})...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.scratch, "KUBECONFIG=" + s.kubeconfig("helm"), "GOGC=off"}
	return proc.Output(cmd)
}

func (s *session) uninstall(ctx context.Context, hr *helmRelease) error {
	_, err := s.helm(ctx, "", "uninstall", hr, "--ignore-not-found")
	return err
}

// composeValues returns a release's values as files, of which a later one wins.
func composeValues(p *kube.Pass, hr *helmRelease) (layers []string, _ error) {
	for _, from := range hr.Spec.ValuesFrom {
		key := cmp.Or(from.ValuesKey, "values.yaml")
		data, err := reference{from.Kind == "Secret", from.Name, &from.Optional, []string{key}}.read(p, hr.Namespace)
		if err != nil {
			return nil, fmt.Errorf("could not resolve chart values reference: %w", err)
		}
		text, found := data[key]
		if steps := strings.Split(from.TargetPath, "."); found && from.TargetPath != "" {
			text = "{" + strings.Join(steps, ": {") + ": " + strconv.Quote(text) + strings.Repeat("}", len(steps))
		}
		layers = append(layers, text)
	}
	return append(layers, string(hr.Spec.Values)), nil
}

var workloadPattern = regexp.MustCompile(`(?m)^kind: (Deployment|StatefulSet|DaemonSet)$`)

// install installs or upgrades a release, and returns its workloads.
func (s *session) install(p *kube.Pass, hr *helmRelease, url string, values []string) ([]*unstructured.Unstructured, error) {
	chart, err := s.fetchChart(p, url)
	files := fstest.MapFS{"chart.tgz": {Data: chart}}
	args := []string{"./chart.tgz", "--install", "--take-ownership", "--disable-openapi-validation", "--history-max=2", "--output=json",
		"--labels=storage=" + storageOf(hr), fmt.Sprint("--create-namespace=", hr.Spec.Install.CreateNamespace)}
	for i, layer := range values {
		files[fmt.Sprint("values-", i)], args = &fstest.MapFile{Data: []byte(layer)}, append(args, fmt.Sprint("--values=values-", i))
	}
	script := "cat"
	for i, renderer := range hr.Spec.PostRenderers {
		kustomization := map[string]json.RawMessage{"resources": []byte(`["chart.yaml"]`)}
		maps.Copy(kustomization, renderer.Kustomize)
		text, _ := json.Marshal(kustomization) // It came from JSON.
		files[fmt.Sprint(i, "/kustomization.yaml")] = &fstest.MapFile{Data: text}
		script += fmt.Sprintf(" >%d/chart.yaml && kubectl kustomize %[1]d", i)
	}
	if script != "cat" {
		args = append(args, "--post-renderer=sh", "--post-renderer-args=-c", "--post-renderer-args="+script)
	}
	dir := s.dataDir(string(hr.UID))
	if err := cmp.Or(err, os.RemoveAll(dir), os.CopyFS(dir, files), readHistory(p, hr)); err != nil {
		return nil, err
	}
	var release struct{ Manifest string }
	text, err := s.helm(p, dir, "upgrade", hr, args...)
	if err := cmp.Or(err, json.Unmarshal([]byte(text), &release)); err != nil {
		return nil, err
	}
	others := func(document string) bool { return !workloadPattern.MatchString(document) }
	return kube.Parse(strings.Join(slices.DeleteFunc(strings.Split(release.Manifest, "\n---\n"), others), "\n---\n"))
}

// readHistory forgets an attempt that a power cut interrupted, as the real controller does. It refuses
// a history that the real one would not find, and so would start a second release beside.
func readHistory(p *kube.Pass, hr *helmRelease) error {
	records, err := kube.Secrets.List(p, p.Client, cmp.Or(hr.Spec.TargetNamespace, hr.Namespace), "owner=helm,name="+releaseFlags(hr)[0])
	for _, record := range records {
		if cmp.Or(record.Labels["storage"], record.Namespace) != storageOf(hr) {
			return fmt.Errorf("the release %s keeps its history in another namespace than %s", record.Labels["name"], storageOf(hr))
		} else if strings.HasPrefix(record.Labels["status"], "pending-") {
			err = cmp.Or(err, kube.Secrets.Delete(p, p.Client, record.Namespace, record.Name, metav1.DeleteOptions{}))
		}
	}
	return err
}

func (s *session) fetchChart(p *kube.Pass, url string) ([]byte, error) {
	transport := &http.Transport{DisableKeepAlives: true}
	if s.RealK3s {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return s.dialArtifacts(ctx, p) }
	}
	response, err := (&http.Client{Timeout: time.Minute, Transport: transport}).Get(url) //nolint:noctx // it has a timeout
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
