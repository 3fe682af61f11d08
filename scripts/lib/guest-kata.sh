# shellcheck shell=bash disable=SC2154 # `step` and `with_kata` are guest-job's.
# The guest's steps with Kata. Each start of a Kata VM takes a minute or so, so they are few.

kata_defaults=/opt/kata/share/defaults/kata-containers
kata_drop_ins=$kata_defaults/runtime-rs/config.d
kata_protocol=(--protocol guest-kata.toml)

# Huge pages for the VMs' memory spare the emulator most of their page faults.
huge_pages() { echo "$1" >/sys/kernel/mm/transparent_hugepage/shmem_enabled; }

# The release's disk forgets all writes, so its files can be changed in place.
install_kata() {
    modprobe --all kvm_amd vhost_vsock && mkdir -p /opt/kata && mount /dev/vdd /opt/kata || return
    huge_pages force
    # A VM that is emulated twice over needs patience, one vCPU, and trust in its clock.
    find $kata_defaults -type f -regextype egrep -regex '.*-(qemu|clh|dragonball).*\.toml' -exec sed -i -E \
        -e 's/^(dial_timeout_ms) *=.*/\1 = 1000/' \
        -e 's/^(reconnect_timeout_ms) *=.*/\1 = 240000/' \
        -e 's/^(dial_timeout|create_container_timeout) *=.*/\1 = 240/' \
        -e 's/^(default_maxvcpus) *=.*/\1 = 1/' \
        -e 's/^(overhead_vcpus) *=.*/\1 = 0/' \
        -e 's/^kernel_params *= *"/&quiet mitigations=off no_timer_check tsc=reliable /' {} +
}

# Entries for daemon.json, as the manual gives them.
kata_runtimes() {
    local shim=/opt/kata/runtime-rs/bin/containerd-shim-kata-v2
    local configuration=$kata_defaults/runtime-rs/configuration-NAME-runtime-rs.toml
    if [ ! -e $shim ]; then
        shim=/opt/kata/bin/containerd-shim-kata-v2 configuration=$kata_defaults/configuration-NAME.toml
    fi
    [ -n "$with_kata" ] || { echo '{}' && return; }
    jq --null-input --arg shim $shim --arg file $configuration '
        ["qemu", "clh", "dragonball"] | map(. as $name | {
            "kata-\($name)": {
                runtimeType: $shim,
                options: {ConfigPath: $file | sub("NAME"; $name) | sub("dragonball-runtime-rs"; "dragonball")}
            }
        }) | add'
}

# In KiB: MemAvailable, and the same with the free pages on the per-CPU lists.
available() {
    awk '/^MemAvailable:/ { raw = $2 } $1 == "count:" { lists += $2 * 4 }
        END { print raw, raw + lists }' /proc/meminfo /proc/zoneinfo
}

# Takes a container, a name for its state, and what `available` gave before it started.
compare_footprint() {
    local snapshot=out/snapshot-$1-$2.json raw_before before raw after footprint
    read -r raw_before before <<<"$3"
    sleep 10
    read -r raw after < <(available)
    bench inspect "$1" --save "$snapshot" || return
    footprint=$(bench inspect --from "$snapshot" --format json | jq '.footprint / 1024 | floor')
    local fall=$((before - after))
    echo "$1 $2: footprint $footprint KiB, fall $fall KiB, raw fall $((raw_before - raw)) KiB"
    ((footprint * 10 >= fall * 9 && footprint * 10 <= fall * 11))
}

# `doctor --verify-memory` would take 60 starts. This takes one, with the pages that hosts use.
check_footprint() {
    local before status=0
    huge_pages never
    before=$(available)
    start_sleeper "$1" && compare_footprint "$1" idle "$before" || status=1
    # dd keeps its buffer for as long as nobody reads the rest. Without the client, whose memory
    # would count in the fall, a file has to say when it is full.
    docker exec --detach "$1" sh -c \
        'dd if=/dev/zero bs=256M count=1 iflag=fullblock | { head -c 1 >/held; sleep 3600; }' &&
        docker exec "$1" sh -c 'until [ -s /held ]; do sleep 2; done' &&
        compare_footprint "$1" holding "$before" || status=1
    docker rm --force "$1"
    huge_pages force
    return $status
}

# Takes an arm, and options of `bench run`.
measure_under() { measure "${kata_protocol[@]}" --engine private --runtimes "runc,$1" "${@:2}"; }

# Takes a condition in jq's words, which this step's report must meet.
report_shows() {
    bench report json "out/$step" >"out/$step/report.json" && jq --exit-status "$1" "out/$step/report.json"
}

# Takes an arm and a workload. Each sample must have failed, and for the reason that the workload is
# named after. So the run itself fails.
check_failure() {
    run_or_resume "${kata_protocol[@]}" --engine system --runtimes "runc,$1" --workloads "$2"
    jq --compact-output '[.workload, .arm, .outcome]' "out/$step/samples.jsonl"
    jq --slurp --exit-status 'length == 2 and all(.outcome.kind == .workload)' \
        "out/$step/samples.jsonl"
}

# The session's last command ends otherwise in a VM, and only that one may be held against Kata.
check_session() {
    run_or_resume "${kata_protocol[@]}" --engine private --runtimes "runc,$1" --workloads session &&
        report_shows '.replay[0] | .fidelity.trusted and [.incompatible[].step] == [5]'
}

check_compat() {
    run_or_resume "${kata_protocol[@]}" --engine private --runtimes "runc,$1" --workloads compat &&
        report_shows '.compatibility | length > 50 and all(.works != null)'
}

# The run of checkpoints has nothing to measure, and must say why.
check_lifecycle() {
    rm -rf checkpoint
    bench run "${kata_protocol[@]}" --engine private --runtimes "runc,$1" --workloads checkpoint \
        --out checkpoint &>"out/$step.said"
    tr -s ' \n' ' ' <"out/$step.said" | grep 'Kata has no checkpoints' &&
        measure_under "$1" --workloads first-command,burst,pause
}

check_explanation() {
    measure_under "$1" --workloads explained --explain &&
        report_shows '.explanations[0] | (.causes | length > 3) and .problems == []'
}

# Takes an arm, and the one setting to try.
check_tuning() {
    if [ -e "out/$step/manifest.json" ]; then
        bench run --resume "out/$step"
    else
        bench tune "${kata_protocol[@]}" --runtime "$1" --workloads explained --settings "$2" \
            --rounds 5 --budget 10h --out "out/$step"
    fi && report_shows '.tuning | .winner != null and .rounds == 5'
}

check_wraps() {
    # The guest cannot get the image from which the built-in file takes setpriv, and has its own.
    bench sandbox show landlock | grep -v '^tools_from' >setpriv.toml &&
        measure_under "$1,setpriv.toml@$1,bubblewrap@$1" --workloads explained --allow-privileges &&
        report_shows '[.arms[].proof.write_outside | select(. == "denied")] | length == 2'
}

# With a guest that has no init, `doctor` must give the cause and a fix, and no backtrace.
check_no_boot() {
    local status=0
    mkdir -p $kata_drop_ins
    printf '%s\n' "[hypervisor.${1#kata-}]" 'kernel_params = "init=/absent"' \
        '[agent.kata]' 'reconnect_timeout_ms = 5000' >$kata_drop_ins/no-boot.toml
    docker run --rm --runtime "$1" --network none tiny true 2>"out/$step.said"
    bench doctor "${kata_protocol[@]}" --engine private --runtimes "runc,$1" | tee /dev/stderr |
        tr '\n' ' ' | grep -v backtrace | grep --quiet reconnect_timeout_ms || status=1
    rm -r $kata_drop_ins
    return $status
}

# Takes an engine, an arm, what bench must say, and a command that changes Kata. A run must stop
# once that has run, and refuse to resume.
check_change() {
    local said=out/$step.said
    rm -rf "out/$step"
    bench run "${kata_protocol[@]}" --engine "$1" --runtimes "runc,$2" --workloads startup \
        --rounds 20 --out "out/$step" 2>"$said" &
    local run=$!
    until [ -s "out/$step/samples.jsonl" ]; do
        kill -0 $run || return
        sleep 1
    done
    "${@:4}" && ! wait $run && ! bench run --resume "out/$step" 2>>"$said" &&
        grep "$3" "$said" && grep -A 1 'cannot resume' "$said"
}

# Copies a file. With one more byte it is another build, and still works.
other_build() { cp --preserve=mode "$1" "$2" && echo >>"$2"; }

replace() { other_build "$1" "$1.new" && mv "$1.new" "$1"; }

# As an upgrade does it, which leaves the old file where it was.
relink() {
    local new
    new=$(realpath "$1").new && other_build "$1" "$new" && ln --symbolic --force "$new" "$1"
}

# A drop-in that Kata takes, and with which it works as before.
reconfigure() {
    mkdir -p $kata_drop_ins &&
        printf '[agent.kata]\ndial_timeout_ms = %s\n' $((1001 + SECONDS)) >$kata_drop_ins/changed.toml
}

# Takes an engine, an arm, and the name of its hypervisor's process.
kill_and_clean() {
    rm -rf "out/$step"
    /job/bench run "${kata_protocol[@]}" --engine "$1" --runtimes "runc,$2" --workloads idle-memory \
        --out "out/$step" &
    local run=$!
    until pgrep "$3"; do
        kill -0 $run || return
        sleep 1
    done
    sleep 5
    kill -KILL $run
    wait $run
    pgrep "$3" && bench clean --keep-images && nothing_left
}

# Takes an arm, and a setting for `tune`.
work_under() {
    local arm=$1
    step "$arm-doctor" bench doctor "${kata_protocol[@]}" --engine system --runtimes "runc,$arm" --strict
    step "$arm-footprint" check_footprint "$arm"
    step "$arm-kinds" measure_under "$arm"
    step "$arm-session" check_session "$arm"
    step "$arm-compat" check_compat "$arm"
    step "$arm-lifecycle" check_lifecycle "$arm"
    step "$arm-network" measure_under "$arm" --workloads loopback,peer
    step "$arm-explain" check_explanation "$arm"
    step "$arm-tune" check_tuning "$arm" "$2"
    step "$arm-wraps" check_wraps "$arm"
    step "$arm-timeout" check_failure "$arm" timeout
    step "$arm-out-of-memory" check_failure "$arm" out-of-memory
}

# Takes an arm, and its hypervisor's program. Dragonball has none, being part of the shim.
upkeep_under() {
    local arm=$1 engine
    step "$arm-no-net" measure_under "$arm-no-net" --workloads startup
    step "$arm-no-boot" check_no_boot "$arm"
    step "$arm-new-hypervisor" check_change private "$arm" "$2 was replaced" replace "/opt/kata/bin/$2"
    step "$arm-new-kernel" check_change system "$arm" 'vmlinux.container was replaced' \
        relink /opt/kata/share/kata-containers/vmlinux.container
    step "$arm-new-configuration" check_change private "$arm" 'was changed during the run' reconfigure
    step "$arm-nothing-left" nothing_left
    for engine in system private; do
        # The kernel cuts a process's name.
        step "$arm-kill-$engine" kill_and_clean $engine "$arm" "${2:0:15}"
    done
}

kata_steps() {
    work_under kata-clh cache-always
    upkeep_under kata-clh cloud-hypervisor
    work_under kata-qemu clh
    upkeep_under kata-qemu qemu-system-x86_64
    work_under kata-dragonball cache-always
}
