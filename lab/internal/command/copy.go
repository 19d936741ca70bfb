package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"coldstart/components/shell"
	"coldstart/lab/internal/provider"
)

// copyKind is CopyToRemote, for a single file. Like the real one it writes as the
// login user and leaves the file when deleted; it uses cat where that uses SFTP.
type copyKind struct{}

func (copyKind) Replaces(path string, _ provider.Properties) bool { return path == "triggers" }

func (copyKind) Computed() []string { return nil }

func (copyKind) Read(_ context.Context, c provider.Call) (provider.Properties, error) {
	return c.Olds, nil
}

func (copyKind) Delete(context.Context, provider.Call) error { return nil }

func (k copyKind) Create(ctx context.Context, c provider.Call) (string, provider.Properties, error) {
	return c.URN.Name(), nil, k.copy(ctx, c.News)
}

func (k copyKind) Update(ctx context.Context, c provider.Call) (provider.Properties, error) {
	if c.Olds["source"].DeepEquals(c.News["source"]) && c.Olds["remotePath"].DeepEquals(c.News["remotePath"]) {
		return nil, nil
	}
	return nil, k.copy(ctx, c.News)
}

func (copyKind) copy(ctx context.Context, props provider.Properties) error {
	var in struct {
		Connection connection
		RemotePath string
	}
	if err := provider.Decode(props, &in); err != nil {
		return err
	}
	if !props["source"].IsAsset() || !props["source"].AssetValue().IsPath() {
		return errors.New("the lab's CopyToRemote copies only a file asset")
	}
	file, err := os.Open(props["source"].AssetValue().Path)
	if err != nil {
		return err
	}
	defer file.Close()
	client, hangUp, err := in.Connection.dial(ctx)
	if err != nil {
		return err
	}
	defer hangUp()
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	session.Stdin = file
	if output, err := session.CombinedOutput("mkdir -p " + shell.Quote(path.Dir(in.RemotePath)) + " && cat >" + shell.Quote(in.RemotePath)); err != nil {
		return fmt.Errorf("failed to copy to %s: %w: %s", in.RemotePath, err, output)
	}
	return nil
}
