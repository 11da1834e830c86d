#!/bin/sh
# Builds the guest's disk, kernel and initrd in the folder given: Debian 12 with
# systemd, containerd and a backported kernel. It needs root and a Debian mirror. Nothing
# of cpvip or Kubernetes is on it, so it is built again only when this file changes.
set -eu

out=$1
root=$out/root
mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
packages=systemd,systemd-sysv,udev,dbus,kmod,procps,iproute2,iptables,nftables
packages=$packages,containerd,runc,conntrack,ethtool,ipset
# debootstrap cannot tell by itself that firewalld needs libpam-systemd.
packages=$packages,firewalld,libpam-systemd,ufw,initramfs-tools

mkdir -p "$out"
rm -rf --one-file-system "$root"
# Its own mount namespace takes debootstrap's mounts away, however it ends.
unshare --mount debootstrap --variant=minbase --include="$packages" bookworm "$root" "$mirror"

# Direct forwarding needs tcx, from Linux 6.6 on. Debian 12's own kernel is 6.1.
echo "deb $mirror bookworm-backports main" >>"$root/etc/apt/sources.list"
unshare --mount --mount-proc="$root/proc" chroot "$root" sh -ec '
	export DEBIAN_FRONTEND=noninteractive
	apt-get -o Acquire::Languages=none update
	apt-get install --yes --no-install-recommends -t bookworm-backports linux-image-cloud-amd64'

echo cp1 >"$root/etc/hostname"
printf '127.0.0.1 localhost\n::1 localhost\n192.0.2.11 cp1\n' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
mkdir "$root/payload"

# The tests start what they need. Timers would only take an emulator's time.
systemctl --root="$root" disable containerd firewalld ufw
systemctl --root="$root" mask apt-daily.timer apt-daily-upgrade.timer \
	e2scrub_all.timer e2scrub_reap.service fstrim.timer dpkg-db-backup.timer getty.target

cat >"$root/etc/systemd/system/payload.service" <<'UNIT'
[Unit]
Description=Run the payload, then power off
After=basic.target dbus.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
# Not in fstab, where a slow boot would time out and wait in the emergency shell.
ExecStart=/bin/sh -c 'mount -o ro /dev/vdb /payload && exec sh /payload/run'
StandardOutput=tty
TTYPath=/dev/ttyS1

[Install]
WantedBy=multi-user.target
UNIT
systemctl --root="$root" enable payload.service

cp "$root"/boot/vmlinuz-* "$out/kernel"
cp "$root"/boot/initrd.img-* "$out/initrd"
rm -f "$root"/var/cache/apt/archives/*.deb "$out/disk.new"
mkfs.ext4 -q -d "$root" "$out/disk.new" 8G
rm -rf --one-file-system "$root"
mv "$out/disk.new" "$out/disk"
