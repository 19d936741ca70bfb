#!/bin/bash
# image.sh PACKAGE...: builds a Debian 13 cloud image in the working folder, and
# downloads the packages, which it does not install. It leaves:
#   disk.img             a GPT disk laid out as Debian's own image is
#   vmlinuz, initrd.img  for booting without a boot loader
#   packages/            a flat apt repository, which the image expects at http://packages.test
set -euo pipefail

# The parts of Debian's own image that a node's steps meet.
base=linux-image-amd64,initramfs-tools,systemd-sysv,udev,dbus,systemd-resolved,netplan.io,cloud-init,cloud-guest-utils
base+=,openssh-server,sudo,ca-certificates,curl,e2fsprogs,fdisk,iproute2,kmod,procps,netbase

# These files only make the boot cheaper, and let it last as long as emulation needs.
mkdir -p early/etc/initramfs-tools/conf.d late/etc/{apt,initramfs-tools,cloud/cloud.cfg.d,systemd/system,systemd/system.conf.d} packages
printf 'MODULES=list\nCOMPRESS=gzip\nCOMPRESSLEVEL=1\n' >early/etc/initramfs-tools/conf.d/lab
echo 'update_initramfs=no' >late/etc/initramfs-tools/update-initramfs.conf
printf 'ssh_genkeytypes: [ed25519]\ndatasource_list: [NoCloud]\n' >late/etc/cloud/cloud.cfg.d/10-lab.cfg
printf '[Manager]\nDefaultTimeoutStartSec=20min\nDefaultDeviceTimeoutSec=20min\n' >late/etc/systemd/system.conf.d/lab.conf
for unit in {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer \
  {e2scrub_reap,getty-static,getty@tty1,serial-getty@ttyS0,ldconfig,systemd-hwdb-update,systemd-journal-catalog-update}.service; do
  ln -s /dev/null "late/etc/systemd/system/$unit"
done

echo 'deb [trusted=yes] http://packages.test/ ./' >late/etc/apt/sources.list
echo 'LABEL=root / ext4 rw,discard,errors=remount-ro,x-systemd.growfs 0 1' >late/etc/fstab
echo localhost >late/etc/hostname

# shellcheck disable=SC2016 # the hooks' own shell expands these
WANTED="$*" mmdebstrap --variant=minbase --include="$base" \
  --essential-hook='sync-in early /' \
  --customize-hook='printf "%s\n" virtio_pci virtio_scsi sd_mod ext4 crc32c >>"$1/etc/initramfs-tools/modules"' \
  --customize-hook='chroot "$1" update-initramfs -u' \
  --customize-hook='export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"; apt-get clean && apt-get install --yes --download-only $WANTED' \
  --customize-hook='sync-out /var/cache/apt/archives packages' \
  --customize-hook='rm -f "$1"/etc/ssh/ssh_host_* && ln -sf ../run/systemd/resolve/stub-resolv.conf "$1/etc/resolv.conf"' \
  --customize-hook='sync-in late /' \
  trixie root.tar
(cd packages && apt-ftparchive packages . >Packages)

truncate --size 2G disk.img
sfdisk --quiet disk.img <<'TABLE'
label: gpt
disk.img14: start=1MiB, size=3MiB, type=21686148-6449-6E6F-744E-656564454649
disk.img15: start=4MiB, size=124MiB, type=uefi
disk.img1: start=128MiB, size=1918MiB, type=linux
TABLE
# The files must keep their owners on the way from the archive to the file system.
as_root=()
((EUID == 0)) || as_root=(fakeroot)
# shellcheck disable=SC2016 # the inner shell expands it
"${as_root[@]}" bash -ec '
  mkdir root && tar --extract --numeric-owner --exclude="./dev/*" --file root.tar --directory root
  mkfs.ext4 -q -F -L root -d root -E offset=$((128 << 20)) disk.img 1918M'
cp root/boot/vmlinuz-* vmlinuz
cp root/boot/initrd.img-* initrd.img
rm -rf root root.tar early late
