package proxmox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"coldstart/lab/internal/machine"
)

var userPattern = regexp.MustCompile(`^[a-z_][a-z0-9_-]*$`)

// sshKeys decodes the sshkeys option, which is URL-encoded inside the form's own encoding.
func sshKeys(option string) []string {
	text, _ := url.PathUnescape(option)
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

// machineConfig is what the cloud image would make of the VM. Proxmox would run a
// VM that fails here, and nobody could log in to it.
func (v *vm) machineConfig() (machine.Config, error) {
	ip := ParseProperties(v.config["ipconfig0"], "")
	address, badAddress := netip.ParsePrefix(ip["ip"])
	gateway, badGateway := netip.ParseAddr(ip["gw"])
	config := machine.Config{
		Name: v.config["name"], User: v.config["ciuser"], Keys: sshKeys(v.config["sshkeys"]),
		Address: address, Gateway: gateway, Listen: netip.AddrPortFrom(netip.IPv4Unspecified(), 22),
	}
	var problems []error
	require := func(ok bool, problem string) {
		if !ok {
			problems = append(problems, errors.New("the lab cannot boot this VM: "+problem))
		}
	}
	require(slices.Contains(bootOrder(v.config["boot"]), "scsi0"), "scsi0 is not in its boot order")
	require(v.config["serial0"] != "", "it has no serial device, so the cloud image would panic when its disk grows")
	require(v.config["net0"] != "", "it has no network device")
	require(slices.ContainsFunc(slices.Collect(maps.Values(drives(v.config))), Drive.IsCloudInit), "it has no cloud-init drive")
	require(badAddress == nil && badGateway == nil, "cloud-init has no static address and gateway, and the lab has no DHCP")
	require(userPattern.MatchString(config.User) && len(config.Keys) > 0, "cloud-init has no valid user with a key")
	return config, errors.Join(problems...)
}

// install gives a new VM its machine.
func (v *vm) install(imported bool) error {
	config, err := v.machineConfig()
	if !imported {
		err = errors.Join(errors.New("the lab cannot boot this VM: scsi0 was not imported from an image"), err)
	}
	if err != nil || v.cluster.lan == nil {
		return err
	}
	if v.machine, err = machine.New(v.cluster.lan, v.cluster.logs, config); err != nil {
		v.machine = nil
		return err
	}
	return v.attachDisks()
}

// runCloudInit follows Proxmox, which writes the cloud-init drive afresh at each
// start, with a hash of its user and network data as the instance id. A guest
// that sees a new id goes through its first boot again.
func (v *vm) runCloudInit() error {
	c := v.config
	data := []string{
		c["name"], c["searchdomain"], c["ciuser"], c["cipassword"], c["ciupgrade"], strings.Join(sshKeys(c["sshkeys"]), "\n"),
		strings.Join(v.networkData(), " "), c["nameserver"],
	}
	last := v.instanceID
	v.instanceID = fmt.Sprintf("%.20x", sha256.Sum256(fmt.Appendf(nil, "%q", data)))
	if v.machine == nil || last == "" || last == v.instanceID {
		return nil
	}
	config, err := v.machineConfig()
	if err == nil && config.Address.Addr() != v.machine.Address() {
		err = errors.New("the lab cannot give an existing VM another address")
	}
	if err != nil {
		return err
	}
	return v.machine.RepeatFirstBoot(config.Keys)
}
