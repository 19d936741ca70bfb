//go:build realtools

package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/lab/cluster"
	"coldstart/lab/cluster/testbed"
)

const readyMessage = `-o=jsonpath={.items[*].status.conditions[?(@.type=="Ready")].message}`

// Each step shows a stand-in refusing, then agreeing once the cause is gone. They share one cluster, in order.
func TestNoStandInAgreesByDefault(t *testing.T) {
	b := bed{testbed.Bare(t)}
	for _, step := range []struct {
		claim string
		run   func(*testing.T)
	}{
		{"Cilium needs its API address to answer, and nodes need Cilium", b.cilium},
		{"Gateway support needs the CRDs before the operator starts", b.lateGatewayAPI},
		{"a pod needs its Secret's key, and an image that does not crash", b.pods},
		{"Helm needs the kinds, Secrets and releases it depends on", b.helm},
		{"Helm adopts only a release of the same name and storage namespace", b.adoption},
		{"Longhorn needs a tagged disk, and moves replicas only where there is room", b.longhorn},
		{"CDI registers its kinds only once its object exists", b.cdi},
		{"an import needs room for its scratch space", b.scratchSpace},
		{"claims that arrive together are not promised the same room", b.claimsAtOnce},
		{"CDI refuses a DataVolume whose claim exists, unless it may adopt it", b.claimAdoption},
		{"a tier's failed attempt is recorded", b.failedAttempt},
	} {
		if !t.Run(step.claim, step.run) {
			return
		}
	}
}

type bed struct{ *testbed.Bed }

func (b bed) must(t *testing.T, args ...string) string {
	t.Helper()
	out, err := b.Kubectl(args...)
	require.NoError(t, err)
	return out
}

func (b bed) ciliumValues(port int) map[string]any {
	return map[string]any{
		"k8sServiceHost": b.Address().String(), "k8sServicePort": port,
		"gatewayAPI": map[string]any{"enabled": true, "gatewayClass": map[string]any{"create": "false"}},
	}
}

func (b bed) cilium(t *testing.T) {
	const nodesReady = `-o=jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`
	b.InstallCilium(t, b.ciliumValues(6444))
	b.Await(t, "unable to contact k8s api-server", "get", "pods", "-n=kube-system", "-l=k8s-app=cilium", readyMessage)
	assert.Equal(t, "False False False", b.must(t, "get", "nodes", nodesReady))
	assert.Empty(t, b.must(t, "get", "crd", "-o=name"))

	b.InstallCilium(t, b.ciliumValues(6443))
	b.Await(t, "True True True", "get", "nodes", nodesReady)
	assert.Contains(t, b.must(t, "get", "crd", "-o=name"), "ciliumloadbalancerippools")
}

func (b bed) lateGatewayAPI(t *testing.T) {
	b.must(t, "rollout", "status", "-n=kube-system", "deployment/cilium-operator")
	b.InstallGatewayAPI(t)
	b.Apply(t, `
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: cilium}
spec: {controllerName: io.cilium/gateway-controller}
---
apiVersion: cilium.io/v2
kind: CiliumLoadBalancerIPPool
metadata: {name: pool}
spec: {blocks: [{start: 192.0.2.20, stop: 192.0.2.21}]}`)
	for _, service := range [][2]string{{"a-outside", "192.0.2.99"}, {"b-inside", "192.0.2.21"}} {
		b.Apply(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": %q, "annotations": {"lbipam.cilium.io/ips": %q}},
			"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}`, service[0], service[1]))
	}
	// The operator has been over everything by the time the last Service has its address.
	assert.Equal(t, "192.0.2.21", b.Await(t, "192.0.2.21", "get", "services", "-o=jsonpath={.items[*].status.loadBalancer.ingress[0].ip}"))
	const accepted = "-o=jsonpath={.status.conditions[0].status}"
	assert.NotEqual(t, "True", b.must(t, "get", "gatewayclass/cilium", accepted))

	b.must(t, "rollout", "restart", "-n=kube-system", "deployment/cilium-operator")
	b.Await(t, "True", "get", "gatewayclass/cilium", accepted)
}

func (b bed) pods(t *testing.T) {
	b.Apply(t, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: "example.com/web:1", env: [{name: A, valueFrom: {secretKeyRef: {name: web, key: token}}}]}`)
	b.Await(t, "secret default/web not found", "get", "pods", readyMessage)
	b.Apply(t, `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "stringData": {"other": "x"}}`)
	b.Await(t, "has no key token", "get", "pods", readyMessage)
	b.Apply(t, `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "stringData": {"token": "x"}}`)
	b.Await(t, "1/1", "get", "deployment/web")

	require.NoError(t, cluster.CrashImage(t.Context(), b.Config, "example.com/web", true))
	b.Await(t, "CrashLoopBackOff", "get", "pods")
	require.NoError(t, cluster.CrashImage(t.Context(), b.Config, "example.com/web", false))
	b.Await(t, "1/1", "get", "pods")

	const where = "-o=jsonpath={.items[*].spec.nodeName}"
	node := b.must(t, "get", "pods", where)
	b.must(t, "drain", node, "--ignore-daemonsets")
	b.Await(t, "1/1", "get", "pods")
	assert.NotContains(t, b.must(t, "get", "pods", where), node)
	b.must(t, "uncordon", node)
}

func (b bed) release(t *testing.T, name, repository, chart, spec string) {
	t.Helper()
	b.Apply(t, fmt.Sprintf(`
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: %[1]s}
spec: {interval: 1h, url: %[2]q}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, labels: {name: %[1]s}}
spec:
  interval: 1h
  chart: {spec: {chart: %[3]s, sourceRef: {kind: HelmRepository, name: %[1]s}}}
  %[4]s`, name, b.Mirror+"/"+repository, chart, spec))
}

func (b bed) awaitRelease(t *testing.T, name, message string) {
	t.Helper()
	b.Await(t, message, "get", "helmreleases", "-l=name="+name, readyMessage)
}

const installed = "installed by"

func (b bed) helm(t *testing.T) {
	const proxies = "oauth2-proxy.github.io/manifests"
	b.InstallFlux(t)
	b.release(t, "typo", proxies, "oauth3-proxy", "")
	b.release(t, "monitored", proxies, "oauth2-proxy", "values: {metrics: {serviceMonitor: {enabled: true}}}")
	b.release(t, "first", proxies, "oauth2-proxy", "values: {config: {existingSecret: login}}")
	b.release(t, "second", proxies, "oauth2-proxy", "dependsOn: [{name: first}]\n  valuesFrom: [{kind: ConfigMap, name: second}]")
	b.awaitRelease(t, "typo", "no chart name found")
	b.awaitRelease(t, "monitored", `no matches for kind "ServiceMonitor"`)
	b.awaitRelease(t, "first", "secret default/login not found")
	b.awaitRelease(t, "second", "configmap default/second not found")

	b.must(t, "create", "configmap", "second", "--from-literal=values.yaml=replicaCount: 2")
	b.awaitRelease(t, "second", "dependency 'default/first' is not ready")
	b.must(t, "create", "secret", "generic", "login", "--from-literal=client-id=a", "--from-literal=client-secret=b", "--from-literal=cookie-secret=c")
	b.awaitRelease(t, "second", installed)
	assert.Contains(t, b.must(t, "get", "deployment/second-oauth2-proxy"), "2/2")

	b.must(t, "delete", "helmreleases", "--all")
	assert.Equal(t, "deployment.apps/web", b.must(t, "get", "deployments", "-o=name"))
}

func (b bed) adoption(t *testing.T) {
	const uid = "-o=jsonpath={.metadata.uid}"
	before := b.must(t, "get", "-n=kube-system", "daemonset/cilium", uid)
	spec := fmt.Sprintf("releaseName: cilium\n  targetNamespace: kube-system\n  values: {k8sServiceHost: %s, k8sServicePort: 6443}", b.Address())
	b.release(t, "cni", "helm.cilium.io", "cilium", spec)
	b.awaitRelease(t, "cni", `belongs to release "cilium"`)

	b.release(t, "cni", "helm.cilium.io", "cilium", spec+"\n  storageNamespace: kube-system")
	b.awaitRelease(t, "cni", installed)
	assert.Equal(t, before, b.must(t, "get", "-n=kube-system", "daemonset/cilium", uid))
	assert.Contains(t, b.must(t, "get", "-n=kube-system", "secrets", "-o=name"), "sh.helm.release.v1.cilium.v3")
}

func (b bed) longhorn(t *testing.T) {
	b.release(t, "longhorn", "charts.longhorn.io", "longhorn", "values: {defaultSettings: {createDefaultDiskLabeledNodes: true}}")
	b.awaitRelease(t, "longhorn", installed)
	// A replica goes to the first node that is up.
	b.Await(t, "True True True", "get", "nodes.longhorn.io", "-o=jsonpath={.items[*].status.conditions[0].status}")
	for _, tag := range []string{"absent", "fast"} {
		b.Apply(t, fmt.Sprintf(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: %[1]s}
provisioner: driver.longhorn.io
parameters: {diskSelector: %[1]s, numberOfReplicas: "2"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s}
spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  nodeName: node-3
  containers: [{name: main, image: example.com/db}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: %[1]s}}]`, tag))
	}
	robustness := []string{"get", "volumes.longhorn.io", "-o=jsonpath={.items[*].status.robustness} {.items[*].status.conditions[0].status}"}
	holders := []string{"get", "replicas.longhorn.io", "--sort-by=.spec.nodeID", "-o=jsonpath=<{.items[*].spec.nodeID}>"}
	b.Await(t, "healthy True", robustness...)
	assert.Equal(t, "Pending Bound", b.must(t, "get", "pvc", "-o=jsonpath={.items[*].status.phase}"))
	assert.Equal(t, "<node-1 node-2>", b.must(t, holders...))

	b.must(t, "patch", "nodes.longhorn.io/node-1", "--type=merge", `-p={"spec":{"evictionRequested":true,"allowScheduling":false}}`)
	b.Await(t, "<node-2 node-3>", holders...)

	b.must(t, "delete", "node/node-2")
	b.Await(t, "degraded True", robustness...)
	b.must(t, "delete", "nodes.longhorn.io/node-2")
	b.Await(t, "degraded False", robustness...)

	b.must(t, "patch", "nodes.longhorn.io/node-1", "--type=merge", `-p={"spec":{"evictionRequested":false,"allowScheduling":true}}`)
	b.Await(t, "healthy True", robustness...)
	assert.Equal(t, "<node-1 node-3>", b.must(t, holders...))
}

func (b bed) cdi(t *testing.T) {
	b.must(t, "apply", "--server-side", "-f", b.Mirror+"/github.com/kubevirt/containerized-data-importer/releases/download/v1.66.0/cdi-operator.yaml")
	b.Await(t, "1/1", "get", "-n=cdi", "deployment/cdi-operator")
	assert.NotContains(t, b.must(t, "get", "crd", "-o=name"), "storageprofiles")

	b.Apply(t, `{"apiVersion": "cdi.kubevirt.io/v1beta1", "kind": "CDI", "metadata": {"name": "cdi"}, "spec": {}}`)
	b.Await(t, "absent fast longhorn", "get", "storageprofiles", "-o=jsonpath={.items[*].metadata.name}")
}

func dataVolume(name, annotations, size string) string {
	return fmt.Sprintf(`
apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata: {name: %s, annotations: {%s}}
spec:
  source: {http: {url: "https://images.test/disk.img"}}
  storage: {storageClassName: fast, resources: {requests: {storage: %s}}}`, name, annotations, size)
}

// Two nodes are left, and each has 97.9 GiB for a copy of the disk and for its scratch space.
func (b bed) scratchSpace(t *testing.T) {
	b.Apply(t, dataVolume("large", "", "60Gi"))
	b.Await(t, "claim large-scratch is not bound", "get", "datavolumes", readyMessage)

	b.must(t, "patch", "configmap/longhorn-default-setting", "--type=merge", `-p={"data":{"storage-over-provisioning-percentage":"200"}}`)
	b.Await(t, "Succeeded", "get", "datavolume/large", "-o=jsonpath={.status.phase}")
	assert.NotContains(t, b.must(t, "get", "pvc,pods", "-o=name"), "large-scratch")
}

func (b bed) claimsAtOnce(t *testing.T) {
	var claims []string
	for i := range 6 {
		claims = append(claims, fmt.Sprintf(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "rival-%d", "labels": {"rival": "yes"}},
			"spec": {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Gi"}}}}`, i))
	}
	b.Apply(t, strings.Join(claims, "\n---\n"))
	b.Await(t, "Bound", "get", "pvc", "-l=rival", "-o=jsonpath={.items[*].status.phase}")
	// A small claim made after them shows that they have all been looked at.
	b.Apply(t, dataVolume("small", "", "1Gi"))
	b.Await(t, "Succeeded", "get", "datavolume/small", "-o=jsonpath={.status.phase}")
	assert.Equal(t, 1, strings.Count(b.must(t, "get", "pvc", "-l=rival", "-o=jsonpath={.items[*].status.phase}"), "Bound"))
}

func (b bed) claimAdoption(t *testing.T) {
	file := filepath.Join(t.TempDir(), "disk.yaml")
	require.NoError(t, os.WriteFile(file, []byte(dataVolume("fast", "", "1Gi")), 0o600))
	b.must(t, "annotate", "pvc/fast", "cdi.kubevirt.io/allowClaimAdoption=true")
	testbed.Eventually(t, "the refusal", func() error {
		out, err := b.Kubectl("apply", "--server-side", "--dry-run=server", "-f", file)
		if !strings.Contains(fmt.Sprint(out, err), "Destination PVC default/fast already exists") {
			return fmt.Errorf("got %s: %w", out, err)
		}
		return nil
	})

	b.Apply(t, dataVolume("fast", `cdi.kubevirt.io/allowClaimAdoption: "true"`, "1Gi"))
	b.Await(t, "Succeeded", "get", "datavolume/fast", "-o=jsonpath={.status.phase}")
	assert.Equal(t, "DataVolume", b.must(t, "get", "pvc/fast", "-o=jsonpath={.metadata.ownerReferences[*].kind}"))
}

func (b bed) failedAttempt(t *testing.T) {
	b.Apply(t, `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: lost, namespace: flux-system}
spec: {interval: 1h, prune: true, path: ./nowhere, sourceRef: {kind: GitRepository, name: flux-system}}`)
	testbed.Eventually(t, "the failure in the timeline", func() error {
		timeline, err := cluster.ReadTimeline(b.Logs)
		for _, failure := range timeline.Failures {
			if failure.Kind == "Kustomization" && failure.Name == "lost" {
				assert.Contains(t, failure.Message, "path not found")
				return nil
			}
		}
		return fmt.Errorf("got %v: %w", timeline.Failures, err)
	})
}
