package step

import (
	"time"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Download is a file that a script fetches on its host.
type Download struct {
	URL string
	// SHA256 is verified when it is set.
	SHA256 string
}

// Vars gives a script URL, SHA256 and TIMEOUT.
func (d Download) Vars(timeout time.Duration) Values {
	return Values{"URL": pulumi.String(d.URL), "SHA256": pulumi.String(d.SHA256), "TIMEOUT": Seconds(timeout)}
}

// Triggers run a step again for another file.
func (d Download) Triggers() Values {
	return Values{"url": pulumi.String(d.URL), "sha256": pulumi.String(d.SHA256)}
}

// Upload describes a copy from the operator's machine to host, as the login user. The
// file must exist in every update and preview that registers the copy.
func Upload(host Host, from, to string, triggers Values) *remote.CopyToRemoteArgs {
	return &remote.CopyToRemoteArgs{
		Connection: host.connection(), Source: pulumi.NewFileAsset(from), RemotePath: pulumi.String(to),
		Triggers: Step{Triggers: triggers}.triggers(),
	}
}
