package secrets

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/atomicfile"
	"coldstart/internal/secrets/needs"
)

func (p project) define(name, body string) {
	text := "apiVersion: coldstart.dev/v1\nkind: ServiceDefinition\nimage: app:1\nname: " + name + "\n" + body + "\n"
	require.NoError(p, atomicfile.Write(filepath.Join(p.dir, "gitops/apps/services", name+".yaml"), []byte(text)))
}

func (p project) appSecret(name string) map[string]string {
	return p.sops("apps/" + name + "." + name + "-secrets.sops.yaml")
}

func TestACopyFollowsItsOwnerWhateverItHeldBefore(t *testing.T) {
	// The copy's name sorts before its owner's in one case, and after it in the other.
	for _, client := range []string{"forum", "wiki"} {
		p := newProject(t)
		p.define("maria", "secrets: {KEY: generate}")
		p.define("redis", "secrets: {KEY: generate}")
		p.define(client, "secrets: {KEY: generate}")
		p.filled()
		for _, owner := range []string{"maria", "redis"} {
			want := p.appSecret(owner)["KEY"]
			p.define(client, "dependsOn: ["+owner+"]\nsecrets: {KEY: from:"+owner+"/KEY}")
			missing, err := p.refresh()
			require.NoError(t, err)
			assert.Equal(t, []string{owner + "/KEY"}, missing)
			require.ErrorContains(t, p.check(p.settings), client+"/"+client+"-secrets")
			got, err := p.unlocked().Get(owner + "/KEY")
			require.NoError(t, err)
			assert.Equal(t, want, got)

			assert.Empty(t, p.filled().Missing())
			assert.Equal(t, []string{want, want}, []string{p.appSecret(owner)["KEY"], p.appSecret(client)["KEY"]})
			before := p.files()
			p.filled()
			assert.Equal(t, before, p.files())
		}
	}
}

func TestASetThatCannotWriteOneHolderChangesNone(t *testing.T) {
	p := newProject(t)
	p.define("maria", "secrets: {KEY: generate}")
	p.define("wiki", "dependsOn: [maria]\nsecrets: {KEY: from:maria/KEY}")
	v := p.filled()
	before := p.files()
	require.NoError(t, os.Mkdir(filepath.Join(p.dir, folder, "apps/.coldstart-new-wiki.wiki-secrets.sops.yaml"), 0o755))
	require.ErrorContains(t, v.Set("maria/KEY", "new", false), "no file was changed")
	assert.Equal(t, before, p.files())
}

func TestNoTwoValuesShareAnEnvironmentVariable(t *testing.T) {
	p := newProject(t)
	p.define("mail", "secrets: {API_KEY: ask, api_key: ask, OTHER: ask}")
	p.define("mail-api", "secrets: {KEY: ask}")
	p.define("owner", "secrets: {PASSWORD: generate}")
	v, ids := p.unlocked(), map[string]string{}
	for _, status := range v.List() {
		require.NotContains(t, ids, status.Env)
		ids[status.Env] = status.ID
	}
	assert.Subset(t, ids, map[string]string{"COLDSTART_SECRET_OWNER_PASSWORD": "owner-password", "COLDSTART_SECRET_MAIL_OTHER": "mail/OTHER"})

	t.Setenv("COLDSTART_SECRET_OWNER_PASSWORD", marker)
	t.Setenv("COLDSTART_SECRET_MAIL_API_KEY", marker)
	require.ErrorContains(t, v.Fill(v.EnvOr(nobody)), "COLDSTART_SECRET_MAIL_API_KEY could mean several secrets")
	t.Setenv("COLDSTART_SECRET_MAIL_API_KEY", "")
	require.NoError(t, v.Fill(v.EnvOr(nobody)))
	assert.NotEqual(t, marker, p.appSecret("owner")["PASSWORD"])
}

func TestAFileThatIsEmptyOrCutShortIsDamaged(t *testing.T) {
	p := newProject(t)
	p.define("wiki", "secrets: {KEY: generate}")
	p.filled()
	assert.Empty(t, needs.Damaged(p.dir, "dev"))
	const file = folder + "apps/wiki.wiki-secrets.sops.yaml"
	whole := p.files()[file]
	for _, size := range []int{0, 30, len(whole) / 2, strings.Index(whole, "mac: ENC[") + 20} {
		require.NoError(t, os.WriteFile(filepath.Join(p.dir, file), []byte(whole[:size]), 0o600))
		assert.Equal(t, []string{file}, needs.Damaged(p.dir, "dev"), size)
		_, err := Open(p.dir, p.settings)
		assert.ErrorContains(t, err, "restore it from git", size)
	}
}

func nobody(needs.Value) (string, error) { return "", nil }
