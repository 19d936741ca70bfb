package vm

import (
	"errors"
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/proxmox"
)

// ImageArgs describe a cloud image on one Proxmox host.
type ImageArgs struct {
	Proxmox         *proxmox.Provider
	Host, Datastore string
	// FileName ends in .qcow2, and must differ between stacks that share a storage.
	FileName string
	URL      string
	// Checksum is a SHA-256 or SHA-512. It may be empty in a preview, or once the image is downloaded.
	Checksum string
	Timeout  time.Duration
}

// Image is a downloaded cloud image.
type Image struct {
	pulumi.ResourceState
	component.Parts

	volume string
}

// NewImage has Proxmox download and verify an image. To change the image, make one under another name.
func NewImage(ctx *pulumi.Context, name string, args ImageArgs, opts ...pulumi.ResourceOption) (*Image, error) {
	if args.Proxmox == nil {
		return nil, errors.New(name + ": an image needs a Proxmox provider")
	}
	file := proxmox.FileArgs{
		NodeName: args.Host, DatastoreID: args.Datastore, ContentType: "import",
		URL: args.URL, FileName: args.FileName, UploadTimeout: int(args.Timeout.Seconds()),
		OverwriteUnmanaged: true, // left by an update that was killed
	}
	if args.Checksum != "" {
		algorithm := fmt.Sprint("sha", len(args.Checksum)*4)
		if algorithm != "sha256" && algorithm != "sha512" {
			return nil, errors.New(name + ": the checksum must be a SHA-256 or SHA-512 in hexadecimal")
		}
		file.Checksum, file.ChecksumAlgorithm = &args.Checksum, &algorithm
	}
	image := &Image{volume: args.Datastore + ":import/" + args.FileName}
	children := component.New(ctx, "Image", name, image, opts)
	// These say how the file was fetched; a change would download it again for nothing.
	fetched := pulumi.IgnoreChanges([]string{"url", "checksum", "checksumAlgorithm", "uploadTimeout"})
	component.Add(children, proxmox.NewFile, name, file, pulumi.Provider(args.Proxmox), fetched)
	return image, children.Finish(pulumi.Map{"volume": pulumi.String(image.volume)})
}
