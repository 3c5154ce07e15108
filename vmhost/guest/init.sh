#!/busybox sh
# The initramfs: lay the VM's own disk over the shared root image, then become the agent.
set -e
/busybox mkdir -p /bin /dev /lower /disk /new
/busybox --install -s /bin
export PATH=/bin
if [ -n "$perdure_probe" ]; then
    echo perdure-probe-passed
    exec sleep 600
fi

mount -t devtmpfs dev /dev
for module in /modules/*.ko; do insmod "$module"; done
until [ -b /dev/vda ] && [ -b /dev/vdb ]; do sleep 0.01; done
mount -t ext4 -o ro /dev/vda /lower
mount -t ext4 -o noatime,discard,noinit_itable /dev/vdb /disk
mkdir /disk/upper /disk/work /disk/workspace
mount -t overlay -o noatime,redirect_dir=on,lowerdir=/lower,upperdir=/disk/upper,workdir=/disk/work root /new
chmod 1777 /new/tmp /new/var/tmp
mount --bind /disk/workspace /new/workspace
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 -o favordynmods cgroup /new/sys/fs/cgroup
mount -t tmpfs -o mode=755 run /new/run
mkdir /dev/pts /dev/shm
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
hostname sandbox
ip link set lo up
cp -r /agent /new/run/perdure
exec </dev/null
mount --move /dev /new/dev
exec switch_root /new /usr/bin/python3 -I -S -B -X utf8 -c \
    'import sys; sys.path.append("/run/perdure"); from perdure.vmhost.guest.agent import main; main()'
