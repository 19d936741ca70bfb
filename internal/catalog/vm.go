package catalog

import (
	"coldstart/internal/yamltext"
)

type dataVolumeSpec struct {
	Source struct {
		HTTP struct {
			URL string `yaml:"url"`
		} `yaml:"http"`
	} `yaml:"source"`
	// Storage, unlike pvc, takes its access and volume modes from the StorageProfile.
	Storage claimSpec `yaml:"storage"`
}

type machineSpec struct {
	RunStrategy string `yaml:"runStrategy"`
	Template    struct {
		Metadata metadata     `yaml:"metadata"`
		Spec     instanceSpec `yaml:"spec"`
	} `yaml:"template"`
}

type instanceSpec struct {
	EvictionStrategy string `yaml:"evictionStrategy"`
	Domain           struct {
		CPU struct {
			Cores int `yaml:"cores"`
		} `yaml:"cpu"`
		Memory struct {
			Guest string `yaml:"guest"`
		} `yaml:"memory"`
		Devices struct {
			Disks      []machineDisk      `yaml:"disks"`
			Interfaces []machineInterface `yaml:"interfaces"`
		} `yaml:"devices"`
	} `yaml:"domain"`
	Networks []machineNetwork `yaml:"networks"`
	Volumes  []machineVolume  `yaml:"volumes"`
}

type machineDisk struct {
	Name string   `yaml:"name"`
	Disk diskType `yaml:"disk,flow"`
}

type diskType struct {
	Bus string `yaml:"bus"`
}

type machineInterface struct {
	Name       string   `yaml:"name"`
	Masquerade struct{} `yaml:"masquerade"`
}

type machineNetwork struct {
	Name string   `yaml:"name"`
	Pod  struct{} `yaml:"pod"`
}

type machineVolume struct {
	Name       string     `yaml:"name"`
	DataVolume *reference `yaml:"dataVolume,omitempty"`
	CloudInit  *cloudInit `yaml:"cloudInitNoCloud,omitempty"`
}

type cloudInit struct {
	UserData    string `yaml:"userData"`
	NetworkData string `yaml:"networkData"`
}

// guestNetwork matches the interface by name. Left alone, cloud-init pins its
// MAC address, which changes when the VM restarts.
const guestNetwork = "version: 2\nethernets:\n  default:\n    match: {name: e*}\n    dhcp4: true\n"

// disk is apart from the VM because a dataVolumeTemplate is deleted with it.
func (a *app) disk() object {
	var spec dataVolumeSpec
	spec.Source.HTTP.URL = asString(a.VM.Image)
	spec.Storage = claimSpec{StorageClassName: vmStorageClass, Resources: requirements{Requests: amounts{Storage: yamltext.Raw(a.VM.Disk)}}}
	disk := a.object("cdi.kubevirt.io/v1beta1", "DataVolume", a.Name, spec)
	disk.Metadata.Labels = backupLabels(a.VM.Backup)
	// CDI refuses every edit of a DataVolume, which would stall all the VMs.
	disk.Metadata.Annotations = labels{"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}
	// A restore brings back the claim alone, and CDI would refuse a DataVolume whose claim exists.
	disk.Metadata.Annotations[adoptAnnotation] = "true"
	return disk.kept()
}

func (a *app) machine() object {
	spec := machineSpec{RunStrategy: "Always"}
	spec.Template.Metadata.Labels = a.selector().with(a.policyLabels())
	guest := &spec.Template.Spec
	guest.EvictionStrategy = "LiveMigrate"
	guest.Domain.CPU.Cores, guest.Domain.Memory.Guest = a.VM.Cores, yamltext.Raw(a.VM.Memory)
	guest.Domain.Devices.Disks = []machineDisk{{"root", diskType{"virtio"}}, {"cloud-init", diskType{"virtio"}}}
	// A VM that is bridged to the pod network cannot migrate.
	guest.Domain.Devices.Interfaces, guest.Networks = []machineInterface{{Name: "default"}}, []machineNetwork{{Name: "default"}}
	guest.Volumes = []machineVolume{
		{Name: "root", DataVolume: &reference{Name: a.Name}},
		{Name: "cloud-init", CloudInit: &cloudInit{newUserData(a.VM.CloudInit).forFlux(), guestNetwork}},
	}
	return a.object("kubevirt.io/v1", "VirtualMachine", a.Name, spec)
}
