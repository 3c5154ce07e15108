#!/busybox sh
# The emulated host's initramfs. The root is a scratch disk, since the jailer can't pivot from an initramfs.
set -e
/busybox mkdir -p /bin /dev /new
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
for module in /modules/*.ko; do insmod "$module"; done
until [ -b /dev/vda ]; do sleep 0.1; done
mount -t ext4 -o noatime,noinit_itable /dev/vda /new
mkdir -p /new/proc /new/sys /new/dev /new/run /new/root /new/tmp /new/var/tmp /dev/shm
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "/new/$folder"; done
while read -r tag options folder; do
    mkdir -p "/new$folder"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$options" "$tag" "/new$folder"
done </shares
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
ip link set lo up
if ip link set eth0 up 2>/dev/null; then ip address add 10.0.2.15/24 dev eth0; fi
cp /busybox /command /new/
mount --move /dev /new/dev
exec switch_root /new /bin/sh /command
