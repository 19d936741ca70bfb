package catalog

import (
	"fmt"
	"math/rand/v2"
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

func TestAVariableStaysAStringWhateverItsValue(t *testing.T) {
	values := []string{"8080", "true", "no", "1.10", "a: b", "it's #1", `say "hi"`, "[x]", "*", "$${X}", ""}
	p := newProject(t)
	p.dev.Apps.Vars = map[string]string{}
	var args []string
	for i, value := range values {
		name := fmt.Sprint("V", i)
		p.dev.Apps.Vars[name], args = value, append(args, token(name))
	}
	p.prod = p.dev
	p.define("a", image+"args: "+toJSON(t, append(args, "$${V0} costs $5 at ${V0}")))
	p.render()
	requireYAML(t, toJSON(t, append(values, "${V0} costs $5 at 8080")), p.build(p.dev).container("apps-wave-0/Deployment/a/a", "args"))
}
