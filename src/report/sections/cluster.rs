//! What a report says of a run on Kubernetes: its nodes, its pods, and the samples taken again.

use bytesize::ByteSize;
use itertools::Itertools;

use crate::analysis::Analysis;
use crate::base::text::{count, shorten};
use crate::base::units::Unit;
use crate::model::{ClusterFacts, Metric, Overhead};
use crate::protocol::Protocol;
use crate::report::{Block, Table, words};
use crate::store::{EventKind, Run};

const CAUSES_SHOWN: usize = 3;

pub(super) fn opening(run: &Run) -> Vec<Block> {
    let Some(cluster) = &run.manifest.engine.cluster else { return Vec::new() };
    let mut said =
        vec![format!("It ran on Kubernetes, on {}.", count(cluster.nodes.len(), "node"))];
    let mut causes = Vec::new();
    for event in &run.events {
        match &event.kind {
            EventKind::Retaken { reason, .. } => causes.push(shorten(reason, 200)),
            EventKind::NodeLost { node, reason } => said.push(format!(
                "The node {} took no more samples after {}: {}",
                run.manifest.node_name(*node),
                words::time(event.time),
                words::sentence(&shorten(reason, 200))
            )),
            _ => {}
        }
    }
    if !causes.is_empty() {
        said.push(format!(
            "The cluster disturbed {}, which were discarded and count against no runtime. Among \
             the causes: {}",
            count(causes.len(), "measurement"),
            words::sentence(&causes.iter().unique().take(CAUSES_SHOWN).join("; "))
        ));
    }
    vec![Block::Paragraph(said.join(" "))]
}

/// The run's protocol, with the limits that the baseline's pods really got.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
pub(super) fn as_admitted(run: &Run) -> Protocol {
    let mut protocol = run.manifest.protocol.clone();
    let baseline = run.manifest.arms.iter().find(|arm| arm.name == protocol.baseline);
    if let Some(pod) = baseline.and_then(|arm| arm.pod.as_ref()) {
        protocol.limits.cpus = pod.limits.cpus;
        protocol.limits.memory = pod.limits.memory_bytes.map(|bytes| ByteSize(bytes as u64));
    }
    protocol
}

/// Each node's own figures, without intervals.
pub(super) fn nodes(run: &Run, analysis: &Analysis) -> Vec<Block> {
    if run.manifest.pool.is_empty() {
        return Vec::new();
    }
    let protocol = &run.manifest.protocol;
    let names = run.manifest.arms.iter().map(|arm| &arm.name);
    let arms = names.filter(|arm| **arm != protocol.baseline).collect_vec();
    let mut table =
        Table::new(&["Workload", "Node", ">Rounds", &format!(">{}", protocol.baseline)]);
    arms.iter().for_each(|arm| table.add_column(&format!(">{arm}")));
    for group in analysis.leading_groups() {
        let Some(baseline) = group.series.first() else { continue };
        let subject = &group.subject;
        let variant = analysis.variant(&subject.workload, &subject.labels);
        for node in baseline.nodes.values().copied().sorted().dedup() {
            let own = baseline.on_nodes(|it| it == node);
            let mut row = vec![
                format!("{variant}, {}", Metric::title(&subject.metric)),
                run.manifest.node_name(node),
                own.points.len().to_string(),
                words::value(own.median(), subject.unit),
            ];
            for arm in &arms {
                let series = group.series.iter().find(|series| series.runtime == **arm);
                let median = series.and_then(|series| series.on_nodes(|it| it == node).median());
                let is_shown = analysis
                    .comparisons_of(subject)
                    .any(|it| it.runtime == **arm && it.ratio.is_some() && !it.standing.is_void());
                let pair = median.zip(own.median()).filter(|(_, below)| is_shown && *below > 0.0);
                row.push(
                    pair.map_or(words::MISSING.into(), |(arm, below)| words::ratio(arm / below)),
                );
            }
            table.rows.push(row);
        }
    }
    let Some(table) = table.block() else { return Vec::new() };
    let about =
        "Each node's median under the baseline, and each runtime's ratio to it on that node.";
    vec![Block::Paragraph(about.into()), table]
}

/// What each RuntimeClass declares, beside what an idle pod was seen to cost its node.
pub(super) fn overhead(run: &Run, analysis: &Analysis) -> Vec<Block> {
    let Some(outside) = analysis.groups.iter().find(|it| it.subject.metric == Metric::OutsidePod)
    else {
        return Vec::new();
    };
    let median = |metric: Metric, arm: &str| {
        let mut groups = analysis.groups_of(&outside.subject.workload);
        let group = groups.find(|it| it.subject.metric == metric)?;
        group.series.iter().find(|series| series.runtime == arm)?.median()
    };
    let mut table = Table::new(&[
        "Runtime",
        ">Footprint",
        ">Outside its cgroup",
        ">Declared memory",
        ">Idle CPU",
        ">Declared CPU",
    ]);
    let protocol = &run.manifest.protocol;
    let mut short = Vec::new();
    for arm in run.manifest.arms.iter().filter(|arm| !protocol.is_control(&arm.name)) {
        let Overhead { cpus, memory_bytes } = arm.declared_overhead.unwrap_or_default();
        let [footprint, outside, idle_cpu] =
            [Metric::Footprint, Metric::OutsidePod, Metric::IdleCpu]
                .map(|it| median(it, &arm.name));
        let declared =
            |value: Option<f64>, unit| value.map_or("none".into(), |_| words::value(value, unit));
        table.rows.push(vec![
            arm.name.clone(),
            words::value(footprint, Unit::Bytes),
            words::value(outside, Unit::Bytes),
            declared(memory_bytes, Unit::Bytes),
            words::value(idle_cpu, Unit::Cores),
            declared(cpus, Unit::Cores),
        ]);
        if arm.name != protocol.baseline && footprint > Some(memory_bytes.unwrap_or_default()) {
            short.push(&arm.name);
        }
    }
    let about = "The medians of an idle pod, beside the overhead that its RuntimeClass declares. \
                 Kubernetes neither counts nor limits what is outside the pod's cgroup.";
    let warning = (!short.is_empty()).then(|| {
        Block::Warning(format!(
            "An idle pod of {} takes more memory than its RuntimeClass declares, so the scheduler \
             takes a node for emptier than it is.",
            words::list(short)
        ))
    });
    [Block::Paragraph(about.into()), Block::Table(table)].into_iter().chain(warning).collect()
}

pub(super) fn engine(version: &str, cluster: &ClusterFacts) -> String {
    let context = cluster.context.as_ref().map_or(String::new(), |it| format!(", context {it}"));
    let nodes = count(cluster.nodes.len(), "node");
    format!("Kubernetes {version}{context}, namespace {}, {nodes}", cluster.namespace)
}

pub(super) fn method(run: &Run) -> Option<String> {
    let manifest = &run.manifest;
    let cluster = manifest.engine.cluster.as_ref()?;
    let arms = manifest.arms.iter().filter(|arm| !manifest.protocol.is_control(&arm.name));
    let classes = words::list(arms.map(|arm| format!("{} for {}", arm.runtime, arm.name)));
    let mut text = format!(
        "Kubernetes. Each container is a pod. The RuntimeClass is {classes}. The cluster sets \
         each runtime's flags, swap and the limit on processes, whatever the protocol says. \
         Commands start by exec, once an event says that the container runs. A pod's removal \
         lasts until the kubelet reports it, which it does about once a second."
    );
    if cluster.restricted {
        text += " The pods keep to the restricted Pod Security level: no root and no capabilities.";
    }
    if cluster.network_closed == Some(true) && manifest.arms.iter().any(|arm| arm.pod.is_some()) {
        text += " Each pod's network was shown closed, untimed, before its steps began.";
    }
    if cluster.agent_image.is_some() {
        text += " An agent on each node read memory and CPU, of the whole pod and of its helpers \
                 outside the pod's cgroup.";
    }
    if cluster.nodes.len() > 1 {
        text += " All runtimes of a round run on one node. Where a figure comes from several \
                 nodes, the bootstrap below is not used: its ratio is the geometric mean of the \
                 rounds' ratios, with Student's interval. From three nodes on, each node counts \
                 as one value. With two, the interval holds for those two and not for their pool.";
    }
    Some(text)
}
