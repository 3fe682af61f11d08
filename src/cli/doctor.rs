//! `bench doctor`: a run's diagnosis, without the run.

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use itertools::Itertools;

use super::privileges::PrivilegesArg;
use super::progress::Display;
use super::source::SourceArg;
use super::target::{Subject, TargetArg};
use super::{output, overrides, sandbox, verify_memory};
use crate::analysis::{self, WarningKind};
use crate::backend::{Backend, State};
use crate::base::units::Quantity;
use crate::measure::{self, Testbed};
use crate::protocol::Protocol;
use crate::report::{Block, Document, Section, Table, pods, terminal, words};

/// One pause is too short to call a host busy.
const LOOKS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArg,
    /// The runtimes (arms) to check [default: all that the protocol does not mark optional]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    runtimes: Vec<String>,
    /// The CPU limit of each sandbox, such as 1 or 0.5 [default: the protocol's]
    #[arg(long, value_name = "N", value_parser = overrides::parse_cpus)]
    cpus: Option<f64>,
    /// The memory limit of each sandbox, such as 1GiB [default: the protocol's]
    #[arg(long, value_name = "SIZE", value_parser = overrides::parse_memory)]
    memory: Option<ByteSize>,
    #[command(flatten)]
    engine: TargetArg,
    #[command(flatten)]
    privileges: PrivilegesArg,
    /// Check the memory figures against the fall in the host's available memory (takes minutes,
    /// needs root)
    #[arg(long)]
    verify_memory: bool,
    /// Exit with 1 if a runtime or workload cannot be measured
    #[arg(long)]
    strict: bool,
}

pub fn run(args: Args) -> Result<()> {
    args.engine.check()?;
    let source = args.source.open()?;
    let mut protocol = source.protocol.clone();
    protocol.workloads.retain(|workload| !workload.optional);
    if !measure::choose_limits(&mut protocol.limits, args.cpus, args.memory).is_empty() {
        protocol.validate()?;
    }
    let asked = protocol.add_sandboxes(&args.runtimes)?;
    let (arms, _) = measure::choose_arms(&protocol, &source.root, &asked)?;
    let id = measure::new_id();
    let state = State::open()?;
    let _lock = state.lock("doctor")?;
    let subject = Subject { protocol: &protocol, root: &source.root, arms: &arms, run: &id };
    let testbed = args.engine.probe(&subject, args.privileges, &state, &Display::new())?;

    let not_measured = testbed.not_measured.iter().map(|not| Block::Paragraph(not.to_string()));
    let mut sections = vec![
        Section::main("Host", Block::list(host(&testbed))),
        Section::main("Runtimes", runtimes(&testbed).block()),
    ];
    sections.extend(crate::report::sections::proof_sections(&protocol, &testbed.arms));
    sections.extend([
        Section::main("Sandboxes that --runtimes can add", sandbox::installed()?.block()),
        Section::main("Pods", pods::table(&testbed.arms, &protocol)),
        Section::main("Not measured", not_measured),
        Section::main("Warnings", warnings(&testbed, &protocol)?),
    ]);
    output::result(terminal::render(&Document::new("What can be measured here", sections)), None)?;

    ensure!(!testbed.arms.is_empty(), "no runtime can be measured");
    ensure!(
        !args.strict || testbed.not_measured.is_empty(),
        "--strict: not everything can be measured"
    );
    if args.verify_memory {
        testbed.node().check_memory_readable().context("--verify-memory")?;
        verify_memory::run(&testbed, &protocol, &id)?;
    }
    Ok(())
}

fn host(testbed: &Testbed) -> Vec<String> {
    let host = &testbed.host;
    let engine = testbed.engine.engine_facts();
    let line = |parts: Vec<Option<String>>| parts.into_iter().flatten().join(", ");
    let machine = line(vec![
        host.cpu.clone(),
        host.cpus.map(|cpus| format!("{cpus} CPUs")),
        host.memory_bytes.map(|bytes| Quantity::bytes(bytes).to_string()),
        host.machine().map(str::to_owned),
    ]);
    let system = line(vec![
        host.os.clone(),
        host.kernel.as_ref().map(|kernel| format!("Linux {kernel}")),
        host.cgroups.as_ref().map(|version| match engine.cgroup_driver.as_str() {
            "" => format!("cgroups {version}"),
            driver => format!("cgroups {version} ({driver} driver)"),
        }),
    ]);
    if let Some(cluster) = &engine.cluster {
        let nodes = testbed.nodes().filter_map(|node| node.host.name.as_ref()).join(", ");
        let kubernetes = line(vec![
            Some(format!("Kubernetes {}, namespace {}", engine.version, cluster.namespace)),
            cluster.restricted.then(|| "restricted pods".into()),
            (cluster.network_closed == Some(true)).then(|| "NetworkPolicy enforced".into()),
        ]);
        return vec![machine, system, kubernetes, format!("Nodes: {nodes}")];
    }
    let owner = if engine.private { "A private" } else { "Your" };
    let docker = line(vec![
        Some(format!("{owner} Docker {}", engine.version)),
        engine.image_store.map(|store| store.to_string()),
        Some(engine.storage_driver.clone()),
        host.file_system.as_ref().map(|name| format!("on {name}")),
    ]);
    vec![machine, system, docker]
}

fn runtimes(testbed: &Testbed) -> Table {
    let mut table = Table::new(&["Arm", "Version", "Identified by", ">nproc", ">Guest memory"]);
    let known = |value: Option<String>| value.unwrap_or_else(|| words::MISSING.into());
    for arm in &testbed.arms {
        let unverified = if arm.identity.isolation.is_none() { "unverified: " } else { "" };
        table.rows.push(vec![
            arm.name.clone(),
            known(arm.version.clone()),
            format!("{unverified}{}", arm.identity.evidence),
            known(arm.guest.nproc.map(|nproc| nproc.to_string())),
            known(arm.guest.memory_bytes.map(|bytes| Quantity::bytes(bytes).to_string())),
        ]);
    }
    table
}

fn warnings(testbed: &Testbed, protocol: &Protocol) -> Result<Vec<Block>> {
    let mut conditions = Vec::new();
    let Testbed { host, arms, .. } = testbed;
    let node = testbed.node();
    if node.settle(&testbed.probes, protocol.schedule.settle_timeout)?.is_some() {
        for _ in 0..LOOKS {
            let finish = node.watch_conditions(protocol.schedule.pause)?;
            crate::base::interrupt::sleep(protocol.schedule.pause)?;
            conditions.push(finish());
        }
    }
    let today = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date();
    let conditions = conditions.iter().collect_vec();
    let mut found = analysis::host_warnings(host, &conditions, arms, today, &protocol.warnings);
    // `unequal_arms` says that too.
    found.retain(|warning| warning.kind != WarningKind::UnequalCpus);
    found.extend(analysis::unequal_arms(arms, protocol));
    found.extend(analysis::changed_pods(arms, protocol));
    let mut messages = found.into_iter().map(|warning| warning.message).collect_vec();
    messages.extend(analysis::broken_netstack(host, arms));
    let open_network = analysis::open_network(testbed.backends().map(Backend::capabilities));
    messages.extend(open_network.map(|warning| warning.message));
    let unwatched = node.disks().unwatched();
    messages.extend(unwatched.map(|reason| format!("limits.disk is not enforced: {reason}")));
    for arm in arms {
        if let Err(reason) = testbed.rig(&arm.name, protocol).cpu.read() {
            messages.push(format!("cpu_time is not measured for {}: {reason}", arm.name));
        }
    }
    Ok(messages.into_iter().map(Block::Warning).collect())
}
