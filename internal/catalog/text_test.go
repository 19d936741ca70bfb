package catalog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// kubelet undoes the one escape that Kubernetes reads in commands and environments.
func kubelet(value any) string {
	text, _ := value.(string)
	return strings.ReplaceAll(text, "$$", "$")
}

func TestAUsersTextReachesTheContainerUnchanged(t *testing.T) {
	pieces := []string{"$", "$$", "${x}", "${A:-b}", "${", "}", "$HOME", `\`, `\\`, "'", `"`, ": ", " #", "on", "12", "1.10", "\n", " ", "é", "*", "null"}
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"$2y$10$abc", "true", "0755", "", "~"}
	for range 300 {
		var text string
		for range 1 + random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		texts = append(texts, text)
	}
	p := newProject(t)
	p.define("a", image+"args: "+toJSON(t, texts))
	p.render()
	got := p.build(p.dev)
	for i, want := range texts {
		arg := got.container("apps-wave-0/Deployment/a/a", "args", i)
		require.IsType(t, "", arg, want)
		assert.Equal(t, want, kubelet(arg))
	}
}

var hostile = []string{
	"$", "$$", "${x}", "${A:-b}", "${", "}", "{", "[", "]", ", ", `\`, `\\`, `\n`, "'", "''", `"`, ":", ": ", " #", "#", "- ", "? ", "---", "|", ">", "&a", "*", "!", "%", "@", "`",
	"on", "null", "~", "12", "1.10", "0x1F", "2031-02-03", " ", "  ", "\t", "é", "🏠", "\u00a0", "/", "a sentence that is long enough for kustomize to wrap its line",
}

func randomText(random *rand.Rand, pieces []string) (text string) {
	for range random.IntN(6) {
		text += pieces[random.IntN(len(pieces))]
	}
	return text
}

func TestAVariableReachesEveryPlaceUnchanged(t *testing.T) {
	const rounds, count = 6, 50
	random := rand.New(rand.NewPCG(11, 12))
	for range rounds {
		p := newProject(t)
		p.dev.Apps.Vars, p.prod = map[string]string{}, p.dev
		written, want, asKeys := map[string]string{}, map[string]string{}, map[string]string{}
		var args []string
		for i := range count {
			name := fmt.Sprint("V", i)
			value, around := randomText(random, hostile), slices.Concat(hostile, []string{"\n", "\n", "\r"})
			// A $ before a variable would escape it, and the kubelet pairs one that ends a value with one after it.
			left, right := strings.TrimRight(randomText(random, around), "$"), strings.TrimLeft(randomText(random, around), "$")
			if i%4 == 0 {
				left, right = "", ""
			}
			p.dev.Apps.Vars[name], written[name], want[name] = value, left+"${"+name+"}"+right, left+value+right
			args, asKeys[name+written[name]] = append(args, written[name]), name
		}
		texts := toJSON(t, written)
		p.define("a", image+"env: "+texts+"\nargs: "+toJSON(t, args)+`
patches: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, annotations: `+texts+`}}]
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: `+texts+`}
  - {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: `+texts+`, keys: `+toJSON(t, asKeys)+`}`)
		p.define("b", "chart: {repository: 'https://x', name: x, version: 1, values: "+texts+"}")
		const machine = "vm: {image: 'https://x/y', disk: 1Gi, cloudInit: %s}"
		for i := range 8 {
			p.define(fmt.Sprint("script", i), fmt.Sprintf(machine, toJSON(t, "#!/bin/sh\n"+args[i])))
			p.define(fmt.Sprint("config", i), fmt.Sprintf(machine, toJSON(t, fmt.Sprintf("#cloud-config\na: '<${V%d}>'\nb: \"<${V%[1]d}>\"\nc: |-\n  <${V%[1]d}>\n", i))))
		}
		require.Empty(t, p.render().Warnings)
		got := p.build(p.dev)
		for _, place := range [][]any{
			{"Deployment/a/a", "metadata", "annotations"}, {"ConfigMap/a/a", "data"}, {"Thing/a/a", "spec"}, {"HelmRelease/b/b", "spec", "values"},
		} {
			require.JSONEq(t, toJSON(t, want), toJSON(t, got.at("apps-wave-0/"+place[0].(string), place[1:]...)), place)
		}
		for i := range count {
			name, variable := fmt.Sprint("V", i), got.container("apps-wave-0/Deployment/a/a", "env", i).(map[string]any)
			require.Equal(t, want[name], kubelet(got.container("apps-wave-0/Deployment/a/a", "args", i)))
			require.IsType(t, "", variable["value"])
			require.Equal(t, want[variable["name"].(string)], kubelet(variable["value"]))
			require.Equal(t, name, got.at("apps-wave-0/Thing/a/a", "keys", name+want[name]))
			if i < 8 {
				require.Equal(t, "#!/bin/sh\n"+want[name], got.userData(fmt.Sprint("script", i)))
				inner := "<" + p.dev.Apps.Vars[name] + ">"
				requireYAML(t, got.userData(fmt.Sprint("config", i)), map[string]string{"a": inner, "b": inner, "c": inner})
			}
		}
	}
}

func (a applied) userData(name string) string {
	text, _ := a.at("apps-vms/VirtualMachine/"+name+"/"+name, "spec", "template", "spec", "volumes", 1, "cloudInitNoCloud", "userData").(string)
	return text
}

func TestAnUnquotedVariableHasTheTypeThatItsValueIsWrittenAs(t *testing.T) {
	p := newProject(t)
	p.prod = p.dev
	p.define("a", "chart:\n  repository: https://x\n  name: x\n  version: 1\n  values:\n    v: ${V}")
	p.define("b", "vm: {image: 'https://x/y', disk: 1Gi, cloudInit: \"#cloud-config\\nv: ${V}\"}")
	for value, want := range map[string]any{
		"3": 3, "0.5": 0.5, "true": true, "off": false, "[a, b]": []string{"a", "b"}, "plain": "plain",
		"2.10": "2.10", "0644": "0644", "1e3": "1e3", "Room #2": "Room #2", "a: b": "a: b", `"x"`: `"x"`, "*": "*", "[a] b": "[a] b", " a": " a", "": "",
	} {
		p.dev.Apps.Vars = map[string]string{"V": value}
		require.Empty(t, p.render().Warnings, value)
		got := p.build(p.dev)
		assert.JSONEq(t, toJSON(t, want), toJSON(t, got.at("apps-wave-0/HelmRelease/a/a", "spec", "values", "v")), value)
		requireYAML(t, got.userData("b"), map[string]any{"v": want})
	}
}

func TestOwnObjectsGetTheTypesThatKubernetesAndHelmExpect(t *testing.T) {
	p := newProject(t)
	p.dev.Apps.Vars, p.prod = map[string]string{"N": "2"}, p.dev
	p.define("a", web+`env: {Z: z, B: $(Z)$(C), A: $(B), C: $(A)}
patches:
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: "${N}", paused: no, strategy: {$patch: replace, type: Recreate}}}
  - {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: a}, $patch: delete}
manifests:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: a}
    data:
      count: ${N}
      country: no
      day: 2031-02-03
  - {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {fsync: on, $patch: kept}}`)
	p.define("b", `chart: {repository: "https://x", name: x, version: 1, values: {a: Off, b: "no", on: yes, c: "${STORAGE_REPLICAS_QUOTED}", d: "is ${STORAGE_REPLICAS_QUOTED}"}}`)
	p.render()
	got := p.build(p.dev)
	assert.Subset(t, got.at("apps-wave-0/Deployment/a/a", "spec"), map[string]any{"replicas": 2.0, "paused": false, "strategy": map[string]any{"type": "Recreate"}})
	requireYAML(t, "[{name: Z, value: z}, {name: C, value: $(A)}, {name: B, value: $(Z)$(C)}, {name: A, value: $(B)}]", got.container("apps-wave-0/Deployment/a/a", "env"))
	assert.NotContains(t, got, "apps-wave-0/HTTPRoute/a/a")
	requireYAML(t, `{count: "2", country: "no", day: "2031-02-03"}`, got.at("apps-wave-0/ConfigMap/a/a", "data"))
	requireYAML(t, `{fsync: "on", $patch: kept}`, got.at("apps-wave-0/Thing/a/a", "spec"))
	requireYAML(t, `{a: false, b: "no", "on": true, c: "1", d: 'is "1"'}`, got.at("apps-wave-0/HelmRelease/b/b", "spec", "values"))
}

func TestANumberIsTextWhereOnlyTextCanBeMeant(t *testing.T) {
	p := newProject(t)
	p.define("a", image+`patches:
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: a, labels: {release: 2.10}}, spec: {replicas: 2, template: {spec: {containers: [
      {name: a, env: [{name: MODE, value: 0644}], resources: {limits: {cpu: 2}}}]}}}}
manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {debug: true, workers: 4}}]`)
	p.define("b", `chart: {repository: "https://x", name: x, version: 1, values: {image: {tag: 8.10}, version: 8.1, ratio: 1.0}}`)
	p.render()
	got := p.build(p.dev)
	const id = "apps-wave-0/Deployment/a/a"
	assert.Equal(t, []any{"2.10", 2.0, "0644", 2.0},
		[]any{got.at(id, "metadata", "labels", "release"), got.at(id, "spec", "replicas"), got.container(id, "env", 0, "value"), got.container(id, "resources", "limits", "cpu")})
	requireYAML(t, `{debug: "true", workers: "4"}`, got.at("apps-wave-0/ConfigMap/a/a", "data"))
	requireYAML(t, `{image: {tag: "8.10"}, version: 8.1, ratio: 1}`, got.at("apps-wave-0/HelmRelease/b/b", "spec", "values"))
}

func TestWhatAVariableCannotDoIsReported(t *testing.T) {
	p := newProject(t)
	p.define("a", "vm: {image: 'https://x/y', disk: 1Gi, cloudInit: \"#cloud-config\\nmotd: Welcome to ${V}\"}")
	p.dev.Apps.Vars, p.prod.Apps.Vars = map[string]string{"V": "Room #2"}, map[string]string{"V": "home"}
	warnings := p.render().Warnings
	require.Len(t, warnings, 1)
	assert.ErrorContains(t, warnings[0], `in stack dev, cloud-init would not read "Welcome to Room #2" on its line 2 as written`)

	p.prod.Apps.Vars = map[string]string{"V": strings.Repeat("x", maxCloudInit), "NODE_CIDR": "10.0.0.0/8", "DOMAIN": "prod.example.com"}
	_, err := p.tryRender()
	assert.ErrorContains(t, err, "more than KubeVirt's limit")
	assert.ErrorContains(t, err, `Pulumi.prod.yaml: apps.vars.NODE_CIDR: the platform sets NODE_CIDR, to "192.168.2.0/24"`)
	assert.NotContains(t, err.Error(), "DOMAIN")
}
