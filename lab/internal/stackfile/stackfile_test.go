package stackfile

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const stack = "config:\n  coldstart:servers: [{name: a}]\n  coldstart:git:\n  versions: {cilium: 1.20}\n"

func TestEdit(t *testing.T) {
	for assignment, want := range map[string]string{
		"servers[0].memory=16GB": `{coldstart:servers: [{name: a, memory: 16GB}], "coldstart:git": null, versions: {cilium: 1.20}}`,
		"servers[1]={name: b}":   `{coldstart:servers: [{name: a}, {name: b}], "coldstart:git": null, versions: {cilium: 1.20}}`,
		"servers[0]=":            `{coldstart:servers: [], "coldstart:git": null, versions: {cilium: 1.20}}`,
		"git.branch=x":           `{coldstart:servers: [{name: a}], coldstart:git: {branch: x}, versions: {cilium: 1.20}}`,
		"coldstart:versions=":    `{coldstart:servers: [{name: a}], "coldstart:git": null}`,
		"ssh.bastion.host=":      `{coldstart:servers: [{name: a}], "coldstart:git": null, versions: {cilium: 1.20}}`,
	} {
		got, err := Edit([]byte(stack), assignment)
		require.NoError(t, err, assignment)
		require.YAMLEq(t, "config: "+want, string(got), assignment)
	}
}

func TestEditKeepsSpellingsAndTakesWindowsFiles(t *testing.T) {
	got, err := Edit([]byte("\ufeffconfig:\r\n  coldstart:versions: {cilium: 1.20}\r\n"), " git.branch = x")
	require.NoError(t, err)
	require.Contains(t, string(got), "cilium: 1.20")
	require.Contains(t, string(got), "branch: x")
}

func TestEditRefuses(t *testing.T) {
	for assignment, want := range map[string]string{
		"servers":           "not KEY=VALUE",
		"servers[x]=1":      "not KEY=VALUE",
		"servers[2].name=c": "past the end of a list of 1",
		"servers.name=c":    "cannot hold name",
		"git.url={":         "git.url: the value is not YAML",
	} {
		_, err := Edit([]byte(stack), assignment)
		require.ErrorContains(t, err, want)
	}
}

func TestQuotedTextSurvives(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("a :#'\"$(){}[]=\\\n-é")
	for range 200 {
		var text []rune
		for range 1 + random.IntN(12) {
			text = append(text, alphabet[random.IntN(len(alphabet))])
		}
		got, err := Edit([]byte(stack), fmt.Sprint("note=", strconv.Quote(string(text))))
		require.NoError(t, err)
		var file struct {
			Config struct {
				Note string `yaml:"coldstart:note"`
			}
		}
		require.NoError(t, yaml.Unmarshal(got, &file))
		require.Equal(t, string(text), file.Config.Note)
	}
}

func TestDisownDropsSecretsAndPlaceholders(t *testing.T) {
	got, err := Disown([]byte("secretsprovider: awskms://key\nencryptedkey: k\nconfig:\n  coldstart:ageKey: {secure: v1}\n  coldstart:platform: {domain: dev.example.com}\n"))
	require.NoError(t, err)
	require.YAMLEq(t, "config: {coldstart:platform: {domain: dev.lab.test}}", string(got))
}
