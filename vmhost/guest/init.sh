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
# The root file system of an OCI image has the image in one folder, and the agent's Python in another.
root=/lower
if [ -d /lower/runtime ]; then root=/lower/image; fi
mount -t overlay -o noatime,redirect_dir=on,lowerdir=$root,upperdir=/disk/upper,workdir=/disk/work root /new
if [ -d /lower/runtime ]; then
    for folder in dev proc sys run tmp workspace; do
        if [ -L /new/$folder ] || [ ! -d /new/$folder ]; then
            rm -f /new/$folder
            mkdir /new/$folder
        fi
    done
    cp -a /new/workspace/. /disk/workspace
fi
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
if [ -d /lower/runtime ]; then
    if [ ! -L $root/run ] && [ -d $root/run ]; then cp -a $root/run/. /new/run; fi
    runtime=/run/perdure/runtime
    mkdir /new$runtime
    mount --bind /lower/runtime /new$runtime
    python="$runtime/lib/ld-linux-x86-64.so.2 --library-path $runtime/lib $runtime/usr/bin/python3.11"
    # The image's settings are for its own OpenSSL.
    export OPENSSL_CONF=/dev/null
else
    runtime=
    python=/usr/bin/python3
fi
ln -s $runtime/usr/bin/busybox /new/run/perdure/busybox
# What a container's runtime would provide. In a chroot, the image's links lead where they are meant to.
chroot /new /run/perdure/busybox sh -c '
    mkdir -p /etc /root /var/tmp
    chmod 1777 /tmp /var/tmp
    [ -s /etc/passwd ] || echo root:x:0:0:root:/root:/bin/sh >/etc/passwd
    [ -s /etc/group ] || echo root:x:0: >/etc/group
    grep -qs "localhost sandbox" /etc/hosts || printf "\n127.0.0.1 localhost sandbox\n" >>/etc/hosts' || true
exec </dev/null
mount --move /dev /new/dev
exec switch_root /new $python -I -S -B -X utf8 -c \
    'import sys; sys.path.append("/run/perdure"); from perdure.vmhost.guest.agent import main; main()'
