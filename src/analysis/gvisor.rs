//! Where gVisor looks cheap, or runs out of memory, for a reason that is known.

use std::sync::LazyLock;

use jiff::civil::{Date, date};
use regex::Regex;

use super::{Comparison, Verdict, WarningKind};
use crate::base::units::Measure;
use crate::model::{Action, ArmFacts, FailureKind, Isolation, Label, Metric};
use crate::protocol::{Storage, Topic, Workload};
use crate::store::Run;

/// By this day, gVisor had announced the overlay on the root file system as its default.
const OVERLAY_BY_DEFAULT: Date = date(2023, 5, 8);

const IN_MEMORY: &str = "gVisor keeps /tmp, and the metadata of the files that it uses, in memory, \
    where they count against limits.memory. Large temporary files or very many files can kill it \
    where runc uses the disk.";
const NO_FSYNC: &str = "By default gVisor keeps writes in an overlay of its own, where fsync does \
    nothing, so work that waits for the disk looks cheap. To count that wait, use a volume and \
    --overlay2=none.";
const NO_DIRECT: &str = "Under gVisor, O_DIRECT does not reach the host, so the disk may not be \
    what is timed.";
const TMPFS: &str = "gVisor keeps an empty /tmp in memory, so work on files there looks cheap.";

static SYNCS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:o_)?(?:f|d|fdata)?sync(?:fs)?\b"));
static BYPASSES_CACHE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b[io]flag=\S*direct\b|\bO_DIRECT\b|\bdirect=1\b"));
static USES_TMP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[^\w/.])/tmp\b|\bmktemp\b"));

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// No verdict changes: these say what a figure may mean.
pub(super) fn mark_known_causes(comparisons: &mut [Comparison], run: &Run) {
    let protocol = &run.manifest.protocol;
    for arm in &run.manifest.arms {
        let claimed = protocol.arm(&arm.name).map(|arm| arm.isolation);
        if arm.identity.isolation.or(claimed) != Some(Isolation::Gvisor) {
            continue;
        }
        for comparison in comparisons.iter_mut() {
            let involved = comparison.runtime == arm.name || comparison.baseline == arm.name;
            let workload = protocol.workload(&comparison.workload).filter(|_| involved);
            for cause in workload.map(|w| causes(comparison, arm, w, run)).unwrap_or_default() {
                comparison.warn_once(&WarningKind::KnownCause.says(cause));
            }
        }
    }
}

fn causes(of: &Comparison, arm: &ArmFacts, workload: &Workload, run: &Run) -> Vec<&'static str> {
    if workload.kind.facts().topic != Topic::Work {
        return Vec::new();
    }
    let mut causes = Vec::new();
    if ran_out_of_memory(of, arm, run) {
        causes.push(IN_MEMORY);
    }
    let holds_steps = of.metric != Metric::FixedTime
        && of.metric != Metric::Failures
        && of.measure != Measure::Memory;
    if !holds_steps || of.control || of.difference.is_none() {
        return causes;
    }
    let commands = commands(of, workload, run);
    let mentions = |what: &Regex| commands.iter().any(|command| what.is_match(command));
    let cheap = looks_cheap(of, arm);
    let storage = Label::Storage.of(&of.labels).and_then(Storage::named);
    if storage.is_some_and(|storage| has_overlay(arm, storage)) && (cheap || mentions(&SYNCS)) {
        causes.push(NO_FSYNC);
    }
    if mentions(&BYPASSES_CACHE) {
        causes.push(NO_DIRECT);
    }
    if cheap && mentions(&USES_TMP) {
        causes.push(TMPFS);
    }
    causes
}

fn ran_out_of_memory(of: &Comparison, arm: &ArmFacts, run: &Run) -> bool {
    let own = run.samples.iter().filter(|sample| {
        sample.arm == arm.name
            && sample.workload == of.workload
            && sample.reading.labels == of.labels
            && !sample.warmup
    });
    own.filter_map(|sample| sample.reading.failure()).any(|f| f.kind == FailureKind::OutOfMemory)
}

/// Whether gVisor costs no more than the other side, with or without enough samples for a verdict.
fn looks_cheap(of: &Comparison, arm: &ArmFacts) -> bool {
    let added = of.difference.unwrap_or_default();
    let added = if of.more_is_better { -added } else { added };
    let added = if of.runtime == arm.name { added } else { -added };
    added < 0.0 || of.verdict == Verdict::Comparable
}

/// The commands whose time is in the figure.
fn commands<'a>(of: &Comparison, workload: &'a Workload, run: &'a Run) -> Vec<&'a str> {
    let (described, step) = (workload.kind.describe(), of.metric.strip_prefix(Metric::STEP_PREFIX));
    let steps = described.steps.iter().filter(|it| step.is_none_or(|name| name == it.name));
    let mut commands: Vec<_> = steps.map(|step| step.run.as_str()).collect();
    let only = Label::Trace.of(&of.labels);
    let names = described.traces().filter(|name| only.is_none_or(|only| only == name));
    for step in names.filter_map(|name| run.traces.get(&name)).flat_map(|trace| &trace.steps) {
        if let Action::Command { command } = &step.action {
            commands.push(command.as_str());
        }
    }
    commands
}

/// By the arm's flags, of which the last counts, or else by its release's default.
/// `Flag::parse_all` would refuse a redacted run's flags, some of which are stand-ins.
fn has_overlay(arm: &ArmFacts, storage: Storage) -> bool {
    let by_default = arm.released.is_none_or(|released| released >= OVERLAY_BY_DEFAULT);
    let mut mounts = if by_default { "root" } else { "none" };
    let mut flags = arm.args.iter().map(|flag| flag.trim_start_matches('-'));
    while let Some(flag) = flags.next() {
        mounts = match flag {
            "overlay" | "overlay=true" => "all",
            "overlay2" => flags.next().unwrap_or(mounts),
            _ => flag.strip_prefix("overlay2=").unwrap_or(mounts),
        };
    }
    mounts.starts_with("all") || (mounts.starts_with("root") && storage == Storage::Rootfs)
}
