#!/usr/bin/env bash
# Usage: boot-systemd.sh ROOT USER_HOME [FOLDER...]
# Boots this machine's systemd as PID 1 of new namespaces, on a root of its own, and returns when that ends.
# It has one ordinary user, uid 1000. USER_HOME's parent is shared for writing; /usr and each FOLDER, read-only.
# ROOT.pid gets the pid of PID 1's parent. Needs root and cgroup2.
set -euo pipefail
root=$1 user_home=$2

furnish() {
  mkdir -p "$root"/{usr,etc/pam.d,proc,sys,dev,run,tmp,var/lib,root,old}
  for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
  ln -s ../run "$root/var/run"
  printf '%s\n' root:x:0:0::/root:/bin/sh messagebus:x:101:101::/:/bin/false "u:x:1000:1000::$user_home:/bin/sh" >"$root/etc/passwd"
  printf '%s\n' root:x:0: messagebus:x:101: u:x:1000: >"$root/etc/group"
  printf '%s\n' 'account required pam_permit.so' 'session optional pam_systemd.so' >"$root/etc/pam.d/systemd-user"
  # Without an id it would be a first boot, whose presets leave the system degraded.
  systemd-id128 new >"$root/etc/machine-id"
}

if [ $$ != 1 ]; then
  [ -d "$root/etc" ] || furnish
  group=$(findmnt --noheadings --types cgroup2 --output TARGET --first-only)/hermesctl-test-$$
  mkdir "$group"
  trap 'find "$group" -depth -type d -delete' EXIT
  (
    echo $BASHPID >"$group/cgroup.procs"
    exec unshare --pid --fork --mount --net --cgroup --uts --ipc --kill-child bash "$0" "$@"
  ) &
  echo $! >"$root.pid"
  wait $!
  exit
fi

mount --bind "$root" "$root"
cd "$root"
mount --bind -o ro /usr usr
for folder in system/sysinit.target.wants system-generators; do mount -t tmpfs none "usr/lib/systemd/$folder"; done
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 none sys/fs/cgroup
for folder in dev run tmp; do mount -t tmpfs none $folder; done
chmod 755 dev run
cp -a /dev/{null,zero,random,urandom} dev/
shared=$(dirname "$user_home")
mkdir -p ".$shared"
mount --bind "$shared" ".$shared"
for folder in "${@:3}"; do
  mkdir -p ".$folder"
  mount --bind -o ro "$folder" ".$folder"
done
pivot_root . old
umount --lazy /old
exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-sys_boot,-mknod,-audit_read,-audit_control,-syslog \
  env -i container=hermesctl-test /lib/systemd/systemd --unit=multi-user.target
