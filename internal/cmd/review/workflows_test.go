package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"coldstart/internal/settings"
)

const root = "../../../"

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(root + path)
	if os.IsNotExist(err) {
		t.Skipf("this copy has no %s", path)
	}
	require.NoError(t, err)
	return text
}

func TestAForksCodeNeverRunsBesideASecret(t *testing.T) {
	for _, forge := range []string{".github", ".gitea"} {
		t.Run(forge, func(t *testing.T) {
			var workflow struct {
				On   string
				Env  map[string]string
				Jobs map[string]map[string]any
			}
			require.NoError(t, yaml.Unmarshal(read(t, filepath.Join(forge, "workflows/pull-request.yaml")), &workflow))
			assert.Equal(t, "pull_request", workflow.On)
			assert.NotContains(t, fmt.Sprint(workflow.Env), "secrets.")
			assert.Nil(t, workflow.Jobs["check"]["if"], "forks must get the checks")
			for name, job := range workflow.Jobs {
				if text := fmt.Sprint(job); strings.Contains(text, "secrets.") || strings.Contains(text, ":write") || job["runs-on"] != "ubuntu-latest" {
					assert.Equal(t, "github.event.pull_request.head.repo.full_name == github.repository", job["if"], name)
				}
			}
		})
	}
}

func TestRenovateFindsEveryPinOnce(t *testing.T) {
	var config struct {
		CustomManagers []struct{ MatchStrings, ManagerFilePatterns []string }
	}
	require.NoError(t, json.Unmarshal(read(t, "renovate.json"), &config))
	found := func(text string) (values []string) {
		for _, manager := range config.CustomManagers {
			pattern := regexp.MustCompile(manager.MatchStrings[0])
			for _, match := range pattern.FindAllStringSubmatch(text, -1) {
				values = append(values, match[pattern.SubexpIndex("currentValue")])
			}
		}
		return values
	}
	for field := range reflect.TypeFor[settings.Versions]().Fields() {
		key, pin := field.Tag.Get("key"), field.Tag.Get("default")
		for _, text := range []string{string(field.Tag), "\r\n    " + key + ": " + pin + " # note\r\n", "\n  " + key + `: "` + pin + `"`} {
			assert.Equal(t, []string{pin}, found(text), text)
		}
	}
	assert.Len(t, found(string(read(t, "components/proxmox/proxmox.go"))), 1)
	for _, manager := range config.CustomManagers {
		for _, file := range manager.ManagerFilePatterns {
			if strings.HasSuffix(file, ".go") {
				assert.Regexp(t, manager.MatchStrings[0], string(read(t, file)), "the pin has left %s", file)
			}
		}
	}
}
