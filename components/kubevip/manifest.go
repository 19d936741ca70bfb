package kubevip

import (
	"cmp"
	_ "embed"
	"strconv"
	"strings"
	"text/template"
	"time"
)

//go:embed manifest.yaml.tmpl
var manifestText string

// Every value goes through quote, so that it stays one YAML string.
var manifestTemplate = template.Must(template.New("kube-vip").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(manifestText))

// detect stands for the interface until place.sh has found it.
const detect = "@INTERFACE@"

// manifest is marked with digest, which is that of the manifest with no mark.
func (a Args) manifest(digest string) (string, error) {
	seconds := func(d, otherwise time.Duration) string { return strconv.Itoa(int(cmp.Or(d, otherwise).Seconds())) }
	var b strings.Builder
	err := manifestTemplate.Execute(&b, struct{ Image, VIP, Port, Interface, Lease, Renew, Retry, Digest string }{
		Image:     "ghcr.io/kube-vip/kube-vip:" + a.Version,
		VIP:       a.VIP.String(),
		Port:      strconv.Itoa(APIPort),
		Interface: cmp.Or(a.Interface, detect),
		Lease:     seconds(a.LeaseDuration, 15*time.Second),
		Renew:     seconds(a.RenewDeadline, 10*time.Second),
		Retry:     seconds(a.RetryPeriod, time.Second),
		Digest:    digest,
	})
	return b.String(), err
}
