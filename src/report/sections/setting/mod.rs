//! The host, the engine and the runtimes.

pub(super) mod programs;

use itertools::Itertools;

use crate::base::order::median;
use crate::base::text::count;
use crate::base::units::{Quantity, Unit};
use crate::model::{ArmFacts, BackendFacts, Conditions, Isolation};
use crate::protocol::Protocol;
use crate::report::{Block, Table, words};
use crate::store::Run;

const UNKNOWN: &str = "unknown";

pub(super) fn blocks(run: &Run) -> Vec<Block> {
    let mut blocks = vec![Block::Table(host(run)), Block::Table(runtimes(run))];
    blocks.extend(crate::report::pods::table(&run.manifest.arms, &run.manifest.protocol));
    blocks.extend(programs::table(&run.manifest));
    blocks
}

pub(super) fn kind(isolation: Isolation) -> &'static str {
    match isolation {
        Isolation::Namespaces => "namespaces on the host's kernel",
        Isolation::Gvisor => "gVisor's user-space kernel",
        Isolation::Kata => "Kata's virtual machine",
    }
}

/// What the probe showed, or else what the protocol claims, marked as unverified.
pub(super) fn isolation(protocol: &Protocol, arm: &ArmFacts) -> String {
    if protocol.is_control(&arm.name) {
        return format!("{} again, to show the noise", protocol.baseline);
    }
    match (arm.identity.isolation, &arm.identity.variant, protocol.arm(&arm.name)) {
        (Some(seen), Some(variant), _) => format!("{} ({variant})", kind(seen)),
        (Some(seen), None, _) => kind(seen).to_owned(),
        (None, _, Some(claimed)) => format!("{}, unverified", kind(claimed.isolation)),
        (None, _, None) => "unverified".to_owned(),
    }
}

fn known(parts: impl IntoIterator<Item = Option<String>>) -> String {
    let text = parts.into_iter().flatten().filter(|part| !part.is_empty()).join(", ");
    if text.is_empty() { UNKNOWN.to_owned() } else { text }
}

fn named(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    let value = value?.to_string();
    (!value.is_empty()).then(|| format!("{name} {value}"))
}

fn host(run: &Run) -> Table {
    let host = &run.manifest.host;
    let engine = &run.manifest.engine;
    let swap = host.swap_bytes.map(words::swap);
    let owner = if engine.private { "a private daemon" } else { "the system's daemon" };
    let images = run.manifest.images.iter().map(|(name, id)| named(name, Some(words::hash(id))));
    let cpus = host.cpus.map(|cpus| count(cpus as usize, "CPU"));
    let storage_driver = named("driver", Some(&engine.storage_driver));
    let image_store = engine.image_store.map(|store| store.to_string());
    let engine_words = match &engine.cluster {
        Some(cluster) => super::cluster::engine(&engine.version, cluster),
        None => known([
            named("Docker", Some(&engine.version)),
            named("API", Some(&engine.api_version)),
            Some(owner.to_owned()),
            (!engine.local).then(|| "its containers are not on this host".to_owned()),
        ]),
    };
    let facts = [
        ("Machine", known([host.machine().map(str::to_owned), host.architecture.clone()])),
        ("CPU", known([host.cpu.clone(), cpus, named("governor", host.governor.as_ref())])),
        ("Memory", known([host.memory_bytes.map(|b| Quantity::bytes(b).to_string()), swap])),
        ("System", known([host.os.clone(), named("kernel", host.kernel.as_ref())])),
        ("Cgroups", known([host.cgroups.clone(), named("driver", Some(&engine.cgroup_driver))])),
        ("Storage", known([host.file_system.clone(), storage_driver, image_store])),
        ("Engine", engine_words),
        ("Images", known(images)),
        ("Conditions, median", conditions(run)),
    ];
    let mut table = Table::new(&["Fact", "Value"]);
    table.rows = facts.map(|(fact, value)| vec![fact.to_owned(), value]).into();
    // The first is the engine.
    for backend in run.manifest.backends.iter().skip(1) {
        table.rows.push(vec![format!("Backend {}", backend.name), further_backend(run, backend)]);
    }
    table
}

/// Its arms, and all that it has recorded of itself.
fn further_backend(run: &Run, backend: &BackendFacts) -> String {
    let arms = run.manifest.arms.iter().filter(|arm| arm.backend == backend.name);
    let mut parts = vec![
        named("runs", Some(words::list(arms.map(|arm| arm.name.clone())))),
        named("version", Some(&backend.version)),
    ];
    for (key, value) in &backend.settings {
        parts.push(named(&key.replace('_', " "), Some(value)));
    }
    for (key, id) in &backend.images {
        parts.push(named(&format!("image {key}"), Some(words::hash(id))));
    }
    known(parts)
}

fn conditions(run: &Run) -> String {
    let typical = |name, unit: Unit, of: fn(&Conditions) -> Option<f64>| {
        let taken = run.samples.iter().filter(|sample| !sample.warmup);
        named(name, median(taken.filter_map(|sample| of(&sample.host))).map(|value| unit.of(value)))
    };
    known([
        typical("load", Unit::Unknown, |host| host.load1),
        typical("CPU in use between samples", Unit::Fraction, |host| host.busy_before),
        typical("steal", Unit::Fraction, |host| host.steal),
        typical("CPU pressure", Unit::Fraction, |host| host.cpu_pressure),
        typical("page cache", Unit::Bytes, |host| host.page_cache_bytes.map(|bytes| bytes as f64)),
    ])
}

/// An older run has only this one. A newer one gets a table of all its programs.
fn lone_hash(arm: &ArmFacts) -> Option<&str> {
    arm.sha256.as_deref().filter(|_| arm.programs.is_empty())
}

fn runtimes(run: &Run) -> Table {
    let protocol = &run.manifest.protocol;
    let mut table = Table::new(&[
        "Runtime",
        "Version",
        "SHA-256",
        "Flags",
        "Identified by",
        "Kernel inside",
        ">nproc",
        ">Memory inside",
    ]);
    for arm in run.manifest.arms.iter().filter(|arm| !protocol.is_control(&arm.name)) {
        let evidence = &arm.identity.evidence;
        table.rows.push(vec![
            arm.name.clone(),
            known([arm.version.clone()]),
            lone_hash(arm).map(words::hash).unwrap_or_default(),
            arm.args.join(" "),
            arm.identity.isolation.map_or(format!("unverified: {evidence}"), |_| evidence.clone()),
            known([arm.guest.kernel.clone()]),
            known([arm.guest.nproc.map(|cpus| cpus.to_string())]),
            known([arm.guest.memory_bytes.map(|bytes| Quantity::bytes(bytes).to_string())]),
        ]);
    }
    table.drop_empty_columns();
    table
}
