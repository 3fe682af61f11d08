//! Attribution and identity, on the snapshots in `tests/fixtures/snapshots`.

use std::path::Path;

use itertools::Itertools;
use proptest::prelude::*;

use super::{attribute, open_snapshot, sight_in, snapshot, snapshot_as_json};
use crate::isolation::{by_processes, contradiction};
use crate::model::{
    Attribution, Charges, Entry, Identity, Isolation, Memory, Role, Snapshot, Usage,
};
use crate::protocol::Arm;

const MIB: u64 = 1 << 20;
const RUNC: &str = "real/hybrid-runc";
const SYSTRAP: &str = "real/hybrid-gvisor-systrap";
const QEMU: &str = "real/v2-systemd-kata-qemu";

fn identify(snapshot: &Snapshot, guest_kernel: Option<&str>) -> Identity {
    by_processes(&sight_in(snapshot), guest_kernel)
}

pub fn fixture(name: &str) -> Snapshot {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/snapshots");
    open_snapshot(&folder.join(format!("{name}.json"))).unwrap()
}

fn roles(memory: &Attribution) -> String {
    memory.processes.iter().filter(|process| process.counted).map(|process| process.role).join(" ")
}

fn part(memory: &Attribution, name: &str) -> Option<u64> {
    memory.parts.iter().find(|part| part.name.contains(name)).map(|part| part.bytes)
}

fn init(snapshot: &mut Snapshot) -> &mut Entry {
    snapshot.processes.iter_mut().find(|entry| entry.pid == snapshot.init).unwrap()
}

/// A process of 1 MiB that is in no cgroup.
fn process(pid: i32, parent: i32, command: &str) -> Entry {
    let usage = Usage { pss: MIB, pss_anon: MIB, address_space: pid, ..Usage::default() };
    let cmdline = command.split(' ').map(String::from).collect();
    Entry { pid, parent, cmdline, memory: Memory::Read(usage), ..Entry::default() }
}

fn add(snapshot: &mut Snapshot, parent: i32, started: u64, command: &str) {
    let pid = 900_000 + i32::try_from(snapshot.processes.len()).unwrap();
    let command = command.replace("ID", &snapshot.container);
    snapshot.processes.push(Entry { started, ..process(pid, parent, &command) });
}

#[test]
fn the_amount_held_shows_in_the_footprint_of_every_runtime_but_not_in_gvisors_pss() {
    for (name, expected, pss) in [
        (RUNC, "shim workload", 261),
        (SYSTRAP, "shim gofer sandbox stub stub stub", 29),
        ("real/hybrid-gvisor-ptrace", "shim gofer sandbox stub stub", 29),
    ] {
        let memory = attribute(&fixture(name));
        assert_eq!((roles(&memory).as_str(), memory.pss.unwrap() / MIB), (expected, pss));
        assert!((256..275).contains(&(memory.footprint.unwrap() / MIB)), "{memory:#?}");
        assert_eq!(memory.footprint, Some(memory.parts.iter().map(|part| part.bytes).sum()));
    }
}

#[test]
fn on_cgroup_v2_the_kernel_memory_that_cannot_be_reclaimed_counts_and_the_rest_is_apart() {
    let memory = attribute(&fixture("real/v2-systemd-runc"));
    assert_eq!(roles(&memory), "shim workload");
    let caches = memory.apart.iter().find(|part| part.name == "kernel caches").unwrap().bytes;
    // `kernel`, `pagetables` and `kernel_stack` in the snapshot's cgroup.
    assert_eq!(part(&memory, "other kernel"), Some(286_720 - 40_960 - 16_384 - caches));
}

#[test]
fn an_address_space_counts_once_in_the_footprint_and_for_each_pid_in_pss() {
    let mut snapshot = fixture(RUNC);
    let before = attribute(&snapshot);
    let twin = Entry { pid: 900_000, threads: 0, ..init(&mut snapshot).clone() };
    snapshot.processes.push(twin);
    let after = attribute(&snapshot);
    assert_eq!(after.footprint, before.footprint);
    assert_eq!((after.pss.unwrap() - before.pss.unwrap()) / MIB, 256);
}

#[test]
fn a_real_kata_footprint_is_near_the_memory_that_its_host_lost() {
    // The falls are in the snapshots' notes.
    let four = "shim virtiofsd virtiofsd hypervisor";
    for (name, hypervisor, processes, ram, fall_kib) in [
        (QEMU, "qemu", four, "qemu_back_mem", 553_420),
        ("real/v2-systemd-kata-clh", "cloud-hypervisor", four, "ch_ram", 441_148),
        ("real/v2-systemd-kata-dragonball", "dragonball", "shim", "memfd:shmem", 356_528),
    ] {
        let snapshot = fixture(name);
        let memory = attribute(&snapshot);
        assert_eq!(roles(&memory), processes);
        assert!(part(&memory, ram).unwrap() > 256 * MIB, "{memory:#?}");
        let (footprint, fall) = (memory.footprint.unwrap(), fall_kib * 1024);
        assert!(footprint.abs_diff(fall) < fall / 50, "{memory:#?}");
        let identity = identify(&snapshot, None);
        assert_eq!(identity.isolation, Some(Isolation::Kata));
        assert_eq!(identity.variant.as_deref(), Some(hypervisor));
    }
}

#[test]
fn every_other_kata_layout_has_its_four_processes_and_its_guest_ram_once() {
    let layouts = ["rs-X-v1-cgroupfs", "go-X-v2-systemd", "go-X-v2-cgroupfs"];
    let hypervisors = [("qemu", "qemu", "qemu_back_mem"), ("clh", "cloud-hypervisor", "ch_ram")];
    let old = ("go-X-v1-daemonised", hypervisors[0]);
    for (layout, (short, hypervisor, ram)) in
        itertools::iproduct!(layouts, hypervisors).chain([old])
    {
        let snapshot = fixture(&format!("model-written/kata-{}", layout.replace('X', short)));
        let memory = attribute(&snapshot);
        assert_eq!(roles(&memory), "shim virtiofsd virtiofsd hypervisor", "{layout}");
        assert_eq!((part(&memory, ram), part(&memory, "tmpfs")), (Some(200 * MIB), None));
        // 200 of guest RAM, 42 of heaps, 1 of page tables, 16 stacks, and 1 in each v2 cgroup.
        let v2 = snapshot.cgroups.values().filter(|one| matches!(one, Charges::V2(_))).count();
        assert_eq!(memory.footprint, Some((243 + v2 as u64) * MIB + MIB / 4), "{layout}");
        assert_eq!((memory.pss, memory.page_cache), (Some(282 * MIB), Some(40 * MIB)));
        let identity = identify(&snapshot, Some("6.18.1"));
        assert_eq!(identity.isolation, Some(Isolation::Kata));
        assert_eq!(identity.variant.as_deref(), Some(hypervisor));
    }
}

#[test]
fn each_runtime_is_known_by_its_processes() {
    use Isolation::*;
    for (name, expected, isolation, variant) in [
        (RUNC, "shim workload", Namespaces, None),
        (SYSTRAP, "shim gofer sandbox stub stub stub", Gvisor, Some("systrap")),
        (
            "real/v2-systemd-gvisor-systrap",
            "shim gofer sandbox stub stub stub",
            Gvisor,
            Some("systrap"),
        ),
        (
            "real/v2-private-gvisor-systrap",
            "shim gofer sandbox stub stub stub",
            Gvisor,
            Some("systrap"),
        ),
        ("real/v2-systemd-gvisor-ptrace", "shim gofer sandbox stub stub", Gvisor, Some("ptrace")),
        (
            "model-written/gvisor-own-shim-v2-systemd",
            "shim gofer sandbox shim",
            Gvisor,
            Some("kvm"),
        ),
        (
            "model-written/kata-go-firecracker-v2-cgroupfs",
            "shim hypervisor",
            Kata,
            Some("firecracker"),
        ),
    ] {
        let snapshot = fixture(name);
        let identity = identify(&snapshot, None);
        assert_eq!((identity.isolation, identity.variant.as_deref()), (Some(isolation), variant));
        assert_eq!(roles(&attribute(&snapshot)), expected);
        assert!(attribute(&snapshot).footprint.is_some(), "{name}");
    }
}

#[test]
fn ptrace_is_known_by_its_stubs_where_it_is_the_default_and_so_has_no_flag() {
    let mut snapshot = fixture("real/hybrid-gvisor-ptrace");
    init(&mut snapshot).cmdline.retain(|word| !word.starts_with("--platform"));
    assert_eq!(identify(&snapshot, None).variant.as_deref(), Some("ptrace"));
}

#[test]
fn a_workload_that_runs_a_hypervisor_is_still_a_workload_on_runc() {
    let mut snapshot = fixture(RUNC);
    init(&mut snapshot).cmdline =
        ["qemu-system-x86_64", "-name", "sandbox-1"].map(String::from).into();
    assert_eq!(identify(&snapshot, None).isolation, Some(Isolation::Namespaces));
    assert_eq!(roles(&attribute(&snapshot)), "shim workload");
}

#[test]
fn an_arm_is_contradicted_by_another_runtime_or_variant_and_never_by_the_unverified() {
    let arm = |keys: &str| toml::from_str::<Arm>(&format!("name = 'a'\n{keys}")).unwrap();
    let clh = arm("isolation = 'kata'\nhypervisor = 'cloud-hypervisor'");
    let ptrace = arm("isolation = 'gvisor'\nplatform = 'ptrace'");
    let against = |name, arm: &Arm| contradiction(&identify(&fixture(name), None), arm);
    assert!(
        against(QEMU, &clh)
            .unwrap()
            .contains("cloud-hypervisor, but the container ran on Kata with qemu")
    );
    assert!(against(RUNC, &ptrace).unwrap().contains("as with runc"));
    assert!(against(SYSTRAP, &ptrace).unwrap().contains("gVisor with systrap"));
    assert_eq!(against(SYSTRAP, &arm("isolation = 'gvisor'")), None);
    assert_eq!(against("model-written/kata-go-clh-v2-systemd", &clh), None);
    let unknown = identify(&fixture(RUNC), Some("4.4.0"));
    assert_eq!((unknown.isolation, contradiction(&unknown, &clh)), (None, None));
}

#[test]
fn those_who_only_mention_the_id_are_listed_and_change_no_figure() {
    let mut snapshot = fixture(RUNC);
    let before = attribute(&snapshot);
    for command in ["docker logs -f ID", "vim /var/lib/docker/containers/ID/hosts", "sleep 9"] {
        add(&mut snapshot, 1, u64::MAX, command);
    }
    let after = attribute(&snapshot);
    assert_eq!((after.pss, after.footprint), (before.pss, before.footprint));
    let left_out = after.processes.iter().filter(|process| !process.counted);
    assert_eq!(left_out.map(|process| process.role).collect_vec(), [Role::Bystander; 2]);
}

#[test]
fn a_descendant_counts_outside_the_cgroup_unless_its_parents_pid_was_reused() {
    let mut snapshot = fixture(RUNC);
    let (pid, started) = (snapshot.init, init(&mut snapshot).started);
    let before = attribute(&snapshot).pss.unwrap();
    add(&mut snapshot, pid, started - 1, "older");
    assert_eq!(attribute(&snapshot).pss, Some(before));
    add(&mut snapshot, pid, started + 1, "younger");
    assert_eq!(attribute(&snapshot).pss, Some(before + MIB));
}

#[test]
fn an_init_pid_that_is_now_another_process_gives_no_figure_and_no_identity() {
    let mut snapshot = fixture(RUNC);
    let other = init(&mut snapshot);
    (other.parent, other.cgroups) = (1, vec!["0::/user.slice".into()]);
    let memory = attribute(&snapshot);
    assert_eq!((memory.pss, memory.footprint, roles(&memory).as_str()), (None, None, "shim"));
    assert_eq!(identify(&snapshot, None).isolation, None);
}

#[test]
fn a_helper_that_is_dead_is_left_out_but_a_dead_init_leaves_no_figure() {
    for dead in [Memory::Zombie, Memory::Exited] {
        let mut snapshot = fixture(QEMU);
        let before = attribute(&snapshot);
        snapshot.processes[1].memory = dead.clone();
        let rest = before.pss.unwrap() - before.processes[1].pss.unwrap();
        assert_eq!(attribute(&snapshot).pss, Some(rest));
        init(&mut snapshot).memory = dead;
        assert_eq!(attribute(&snapshot).pss, None);
    }
}

#[test]
fn what_is_unreadable_is_never_zero() {
    type Damage = fn(&mut Snapshot);
    let cases: [(Damage, bool, &str); 6] = [
        (|s| s.processes[0].memory = Memory::Unreadable("denied".into()), false, "denied"),
        (|s| s.errors.push("hidden".into()), false, "hidden"),
        (|s| s.cgroups.clear(), true, "was not read"),
        (|s| s.cgroups.values_mut().for_each(|c| *c = Charges::V2([].into())), true, "no counter"),
        (|s| s.processes.iter_mut().for_each(|p| p.cgroups.clear()), true, "no memory cgroup"),
        (
            |s| {
                init(s).memory =
                    Memory::Read(Usage { errors: vec!["kcmp".into()], ..Usage::default() })
            },
            true,
            "kcmp",
        ),
    ];
    for (damage, has_pss, reason) in cases {
        let mut snapshot = fixture(QEMU);
        damage(&mut snapshot);
        let memory = attribute(&snapshot);
        assert_eq!(memory.pss.is_some(), has_pss, "{reason}");
        assert!(memory.known(memory.footprint).unwrap_err().contains(reason), "{memory:#?}");
    }
}

#[test]
fn guest_ram_counts_even_where_another_cgroup_was_charged_for_it() {
    let mut snapshot = fixture(QEMU);
    let before = attribute(&snapshot);
    let Some(Charges::V2(counters)) = snapshot.cgroups.values_mut().next() else { panic!() };
    counters.insert("shmem".into(), 0);
    let rest = before.footprint.unwrap() - part(&before, "tmpfs").unwrap();
    assert_eq!(attribute(&snapshot).footprint, Some(rest));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_tangle_of_parents_and_sizes_survives_its_file_and_lists_each_process_once(
        rows in proptest::collection::vec((0..6_usize, 0..3_u64, any::<u64>()), 6)
    ) {
        let mut snapshot = fixture(SYSTRAP);
        let pids = snapshot.processes.iter().map(|entry| entry.pid).collect_vec();
        for (entry, (parent, started, size)) in snapshot.processes.iter_mut().zip(rows) {
            (entry.parent, entry.started) = (pids[parent], started);
            if let Memory::Read(usage) = &mut entry.memory {
                (usage.pss, usage.pss_anon, usage.page_tables) = (size, size, size);
            }
        }
        let memory = attribute(&snapshot::parse(&snapshot_as_json(&snapshot).unwrap()).unwrap());
        prop_assert_eq!(memory.processes.iter().map(|process| process.pid).collect_vec(), pids);
        prop_assert_eq!(memory, attribute(&snapshot));
    }
}

#[test]
fn gvisors_fd_parking_helper_has_a_name_and_a_role_and_is_counted() {
    let mut snapshot = fixture(SYSTRAP);
    let (before, shim) = (attribute(&snapshot), init(&mut snapshot).parent);
    add(&mut snapshot, shim, u64::MAX, "");
    let helper = snapshot.processes.last_mut().unwrap();
    (helper.name, helper.cmdline) = ("runsc-fd-parkin".into(), Vec::new());
    let memory = attribute(&snapshot);
    let helper = memory.processes.last().unwrap();
    assert_eq!((helper.role, helper.program()), (Role::Parking, "runsc-fd-parking"));
    assert_eq!(memory.pss, before.pss.map(|pss| pss + MIB));
}

/// The layout of a gVisor pod under containerd 1.6. `first` is the lowest of its pids.
fn gvisor_pod(uid: &str, first: i32) -> Vec<Entry> {
    let (pod, outside) = (format!("0::/kubepods/burstable/pod{uid}"), "0::/containerd.service");
    let (pause, own) = (format!("{first}a"), format!("{first}b"));
    let rows = [
        (None, outside, "containerd-shim-runsc-v1 -namespace k8s.io".to_owned()),
        (Some(0), &pod, format!("runsc-gofer gofer --bundle /b/{pause}")),
        (Some(0), &pod, format!("runsc-sandbox boot {pause}")),
        (Some(0), outside, format!("runsc wait {pause}")),
        (None, outside, "containerd-shim-runsc-v1 -namespace k8s.io".to_owned()),
        (Some(4), &pod, format!("runsc-gofer gofer --bundle /b/{own}")),
        (Some(4), outside, format!("runsc wait {own}")),
    ];
    let mut entries = Vec::new();
    for (pid, (parent, cgroup, line)) in (first..).zip(rows) {
        let parent = parent.map_or(1, |place| first + place);
        entries.push(Entry { cgroups: vec![cgroup.to_owned()], ..process(pid, parent, &line) });
    }
    entries
}

#[test]
fn a_pod_has_the_shims_of_all_its_containers_and_none_of_its_neighbours() {
    let (uid, other) = ("1".repeat(32), "2".repeat(32));
    let processes = [gvisor_pod(&uid, 10), gvisor_pod(&other, 20)].concat();
    let counters = ["shmem", "active_file", "inactive_file"].map(|name| (name.to_owned(), 0));
    let snapshot = Snapshot {
        init: super::members::init_of_pod(&processes, &uid).unwrap(),
        cgroups: [(format!("/kubepods/burstable/pod{uid}"), Charges::V2(counters.into()))].into(),
        container: uid,
        processes,
        ..fixture(SYSTRAP)
    };
    let memory = attribute(&snapshot);
    assert_eq!(roles(&memory), "shim gofer sandbox shim shim gofer shim");
    assert_eq!((memory.footprint, memory.outside_pod), (Some(7 * MIB), Some(4 * MIB)));
    assert_eq!(attribute(&fixture(SYSTRAP)).outside_pod, None);
}

#[test]
fn a_sandbox_that_names_its_cgroup_has_all_that_is_in_it_and_nothing_beside_it() {
    let process = |pid, parent, cgroup: &str| Entry {
        pid,
        parent,
        cgroups: vec![format!("0::{cgroup}")],
        memory: Memory::Read(Usage { pss: MIB, address_space: pid, ..Usage::default() }),
        ..Entry::default()
    };
    let snapshot = Snapshot {
        container: "box-1".into(),
        cgroup: Some("/bench/box-1".into()),
        init: 11,
        processes: vec![
            process(10, 1, "/bench/box-1/monitor"),
            process(11, 10, "/bench/box-1/payload"),
            process(12, 1, "/bench/box-1"),
            process(13, 1, "/bench/box-12"),
        ],
        ..fixture(RUNC)
    };
    let memory = attribute(&snapshot);
    // The last is a helper, such as the client of an exec.
    assert_eq!(roles(&memory), "shim workload shim");
    assert_eq!(memory.pss, Some(3 * MIB));
    assert_eq!(super::members::oldest_below(&snapshot.processes, "/bench/box-12"), Some(13));
}
