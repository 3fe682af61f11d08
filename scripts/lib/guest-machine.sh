# shellcheck shell=bash disable=SC2154 # `out`, `binary`, `kata`, `kernel` and `scratch` are the caller's.
# The emulated machine of scripts/guest: its disks, and starting and stopping it.

# These outlive the guest, so that it can go on after a crash.
disks=$out/disks
# A root holds one kernel's modules.
root_disk=$disks/root-$kernel.qcow2
# The guest's second serial port: a line for each result, and signs of life.
reports=$scratch/reports
qemu=''

prepare_machine() {
    need mmdebstrap:mmdebstrap mke2fs:e2fsprogs debian-archive-keyring
    # This disk holds nothing of bench, and is never written to, so one serves every run.
    machine=$PWD/target/guest/$kernel-$(sha256sum scripts/lib/guest-disk | cut -c 1-12)
    if [ ! -e "$machine/ready" ]; then
        say "Building the guest's disk in $machine."
        mkdir -p "$machine"
        as_root unshare --mount --pid --kill-child --mount-proc \
            scripts/lib/guest-disk "$machine" "$kernel"
        touch "$machine/ready"
    fi

    # QEMU's programs are Debian 13's, and so need its loader and libraries.
    qemu_files=$machine/qemu/usr
    local libraries=$qemu_files/lib/x86_64-linux-gnu
    loader=(env "QEMU_MODULE_DIR=$libraries/qemu" "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries")

    mkdir -p "$disks" "$scratch/job"
    [ -e "$root_disk" ] ||
        "${loader[@]}" "$qemu_files/bin/qemu-img" create -q -f qcow2 -F raw -b "$machine/disk.img" "$root_disk"
    [ -e "$disks/out.img" ] || make_disk "$disks/out.img" 4096
    [ -z "$kata" ] ||
        make_disk "$scratch/kata.img" $(($(du -sm --apparent-size "$kata" | cut -f 1) * 2 + 64)) -d "$kata"

    cp "$binary" "$scratch/job/bench"
    echo "$kernel" >"$scratch/job/kernel"
    cp scripts/lib/guest-job "$scratch/job/run"
    cp scripts/lib/guest-{kata.sh,kata.toml,protocol.toml,session.json,trace.txt} "$scratch/job"
    mv "$scratch/job/guest-protocol.toml" "$scratch/job/protocol.toml"
}

# Takes a file, a size in MiB, and options of mke2fs.
make_disk() {
    truncate --size "$2M" "$1"
    mke2fs -q -t ext4 -E lazy_itable_init=0 "${@:3}" "$1"
}

drive() { echo "file=${1//,/,,},if=virtio,$2"; }

# Takes the steps to run.
start_guest() {
    printf '%s\n' "$@" >"$scratch/job/steps"
    tar --create --file "$scratch/in.tar" --directory "$scratch/job" .
    : >"$reports"
    # The guest keeps off its first CPU. In QEMU 10.0, any CPU that restores its floating-point
    # state rewrites the first one's virtualisation flags without a lock (`cpu_clear_ignne`), so a
    # VM that runs there can bring the guest down. With one CPU alone, the guest freezes instead.
    local options=(
        -accel tcg -cpu 'max,la57=off,vgif=off' -smp 3 -m 4G
        -L "$qemu_files/share/qemu" -L "$qemu_files/share/seabios"
        -nodefaults -nic none -display none -no-reboot
        -chardev "file,id=console,append=on,path=${out//,/,,}/console.log" -serial chardev:console
        -serial "file:$reports"
        -kernel "$machine/vmlinuz" -initrd "$machine/initrd.img"
        -append 'root=LABEL=guest rw console=ttyS0 quiet isolcpus=0 mitigations=off oops=panic panic=-1'
        -drive "$(drive "$root_disk" format=qcow2,cache=unsafe)"
        -drive "$(drive "$scratch/in.tar" format=raw,readonly=on)"
        -drive "$(drive "$disks/out.img" format=raw,cache=unsafe)"
    )
    [ -z "$kata" ] || options+=(-drive "$(drive "$scratch/kata.img" format=raw,snapshot=on)")
    "${loader[@]}" "$qemu_files/bin/qemu-system-x86_64" "${options[@]}" &
    qemu=$!
}

guest_is_running() { kill -0 "$qemu" 2>/dev/null; }

# Ends the guest if it still runs, and copies out what it has written.
stop_guest() {
    [ -n "$qemu" ] || return 0
    local status=0
    kill -KILL "$qemu" 2>/dev/null || true
    wait "$qemu" 2>/dev/null || status=$?
    qemu=''
    # 1 is QEMU's own refusal to start, which another boot would only repeat.
    [ $status -ne 1 ] || die "QEMU did not run"

    # After a crash the last writes are in the journal. Status 1 means that it was replayed.
    e2fsck -p "$disks/out.img" >/dev/null || [ $? -eq 1 ] || die "$disks/out.img is damaged"
    mkdir "$scratch/out"
    (cd "$scratch/out" && debugfs -R 'rdump / .' "$disks/out.img" 2>/dev/null)
    rmdir "$scratch/out/lost+found"
    cp --recursive --force "$scratch/out/." "$out"
    rm -rf "$scratch/out"
}
