//! Where an arm and the baseline were not given the same work: what their sandboxes saw differs.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::replay::StandIn;
use super::{Comparison, DoubtKind, Warning, WarningKind, sandbox_files, settings};
use crate::base::units::Quantity;
use crate::model::{ArmFacts, Reading, Sample};
use crate::protocol::{Kind, Limits, Protocol, Workload};
use crate::store::Manifest;

/// A VM's kernel keeps some of the limit for itself, which does not change the work.
const MEMORY_RATIO: f64 = 1.25;

/// What `arm` and `baseline` were given, or their probes saw, that changes the work.
fn unequal(
    arm: &ArmFacts,
    baseline: &ArmFacts,
    all: &[ArmFacts],
    protocol: &Protocol,
) -> Vec<Warning> {
    let found = [
        networks(arm, baseline),
        cpus(arm, baseline, all),
        memory(arm, baseline, &protocol.limits),
        super::pods::differences(arm, baseline),
        settings::differences(&arm.name, &baseline.name, protocol),
        settings::ignored_profile(arm, protocol),
        settings::ignored_profile(baseline, protocol),
    ];
    let of_files = [arm, baseline].map(|arm| sandbox_files::unequal(arm, protocol));
    let messages = found.into_iter().flatten().chain(of_files.into_iter().flatten());
    messages.map(|message| WarningKind::UnequalArms.says(message)).collect()
}

/// The same for every arm that was probed, for a warning before any sample is taken.
pub fn unequal_arms(arms: &[ArmFacts], protocol: &Protocol) -> Vec<Warning> {
    let Some(baseline) = arms.iter().find(|arm| arm.name == protocol.baseline) else {
        return Vec::new();
    };
    arms.iter().flat_map(|arm| unequal(arm, baseline, arms, protocol)).unique().collect()
}

fn networks(arm: &ArmFacts, baseline: &ArmFacts) -> Option<String> {
    let (with, without) = match (arm.guest.interfaces?, baseline.guest.interfaces?) {
        (1.., 0) => (&arm.name, &baseline.name),
        (0, 1..) => (&baseline.name, &arm.name),
        _ => return None,
    };
    Some(format!(
        "The networks differ: {with} has a network interface, and {without} only a loopback. Only \
         {with} sets up a network inside, and commands that use it fail in {without}. Check the \
         runtimes' flags against limits.network."
    ))
}

/// The same for all arms that see as many CPUs, so that they share one note.
fn cpus(arm: &ArmFacts, baseline: &ArmFacts, all: &[ArmFacts]) -> Option<String> {
    let own = arm.guest.nproc?;
    let other = baseline.guest.nproc?;
    (own != other).then(|| {
        format!(
            "The CPU counts differ: nproc is {other} in {}, but {own} in {}. A program that \
             chooses its number of threads from nproc does different work in each.",
            baseline.name,
            super::host::names_of(all, |alike| alike.guest.nproc == Some(own))
        )
    })
}

/// runc shows the host's memory and still keeps to the limit, so what can be used is compared.
fn memory(arm: &ArmFacts, baseline: &ArmFacts, limits: &Limits) -> Option<String> {
    let limit = limits.memory.map_or(u64::MAX, |limit| limit.0);
    let own = arm.guest.memory_bytes?.min(limit);
    let other = baseline.guest.memory_bytes?.min(limit);
    (own.max(other) as f64 > own.min(other) as f64 * MEMORY_RATIO).then(|| {
        format!(
            "The memory differs: {} can use {} and {} can use {}. The smaller one has less room \
             for the work and its file cache.",
            arm.name,
            Quantity::bytes(own),
            baseline.name,
            Quantity::bytes(other)
        )
    })
}

/// Says beside a verdict how its two arms differ, and which shell stood in for bash.
pub(super) fn mark(
    comparison: &mut Comparison,
    samples: &[&Sample],
    workload: &Workload,
    manifest: &Manifest,
) {
    let pair = [&comparison.runtime, &comparison.baseline]
        .map(|name| manifest.arms.iter().find(|arm| arm.name == *name));
    if let [Some(arm), Some(baseline)] = pair {
        let protocol = &manifest.protocol;
        comparison.warnings.extend(unequal(arm, baseline, &manifest.arms, protocol));
        let labels = &comparison.labels;
        let message = sandbox_files::unequal_in(&workload.kind, labels, [arm, baseline], protocol);
        comparison.warnings.extend(message.map(|message| WarningKind::UnequalArms.says(message)));
    }
    comparison.warnings.extend(unequal_shells(comparison, samples));
    if matches!(workload.kind, Kind::Replay(_)) {
        mark_shell_of_replay(comparison, samples);
    }
}

fn unequal_shells(comparison: &Comparison, samples: &[&Sample]) -> Option<Warning> {
    let arm = &comparison.runtime;
    let baseline = &comparison.baseline;
    let own = shells(arm, samples);
    let other = shells(baseline, samples);
    (!own.is_empty() && !other.is_empty() && own != other).then(|| {
        WarningKind::UnequalArms.says(format!(
            "The shells differ: the steps ran in {} under {arm} and in {} under {baseline}.",
            own.iter().join(" and "),
            other.iter().join(" and ")
        ))
    })
}

fn shells<'a>(arm: &str, samples: &[&'a Sample]) -> BTreeSet<&'a String> {
    let own = samples.iter().filter(|sample| sample.arm == arm);
    own.filter_map(|sample| sample.reading.notes.get(Reading::SHELL)).collect()
}

/// This holds for summed and concurrent replays too, whose fidelity nothing else judges.
fn mark_shell_of_replay(comparison: &mut Comparison, samples: &[&Sample]) {
    let pair = [&comparison.runtime, &comparison.baseline];
    let mut own = samples.iter().filter(|sample| pair.contains(&&sample.arm));
    let Some(stand_in) = own.find_map(|sample| StandIn::of(sample, samples)) else { return };
    if !samples.iter().any(|sample| sample.reading.notes.contains_key(Reading::NEEDED_SHELL)) {
        comparison.warnings.push(stand_in.may_matter());
    } else if !comparison.standing.has(DoubtKind::Unfaithful) {
        comparison.doubt(DoubtKind::Unfaithful.withholds(stand_in.is_unfaithful().message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::tests::{find, replay_settings};
    use crate::analysis::{Verdict, analyse, replay};
    use crate::model::GuestFacts;
    use crate::protocol::Compare;
    use crate::store::Run;

    fn host_time(run: &Run) -> Comparison {
        find(&analyse(run), "host_time").clone()
    }

    fn messages(comparison: &Comparison) -> String {
        comparison.warnings.iter().map(|warning| &warning.message).join("\n")
    }

    #[test]
    fn only_a_difference_that_changes_the_work_is_said_beside_the_verdict() {
        let guest = |interfaces, nproc, mib: u64| GuestFacts {
            interfaces,
            nproc: Some(nproc),
            memory_bytes: Some(mib << 20),
            ..GuestFacts::default()
        };
        for (seen, expected) in [
            (guest(Some(1), 8, 1900), ""),
            (guest(None, 8, 2048), ""),
            (guest(Some(0), 8, 2048), "The networks differ"),
            (guest(Some(1), 2, 2048), "The CPU counts differ"),
            (guest(Some(1), 8, 512), "The memory differs"),
        ] {
            let mut run = replay::tests::run(|_, _, _, _| {});
            run.manifest.protocol.limits.memory = Some(bytesize::ByteSize::gib(2));
            run.manifest.arms[0].guest = guest(Some(1), 8, 64_000);
            run.manifest.arms[1].guest = seen;
            let comparison = host_time(&run);
            assert_eq!(messages(&comparison).split(':').next(), Some(expected));
            assert_eq!(comparison.verdict, Verdict::Slower);
        }
    }

    fn replayed(compare: Compare, shells: [&str; 2], needs_bash: bool) -> Run {
        let mut run = replay::tests::run(|_, _, _, _| {});
        replay_settings(&mut run).compare = compare;
        for sample in &mut run.samples {
            let notes = &mut sample.reading.notes;
            notes.insert(Reading::SHELL.into(), shells[usize::from(sample.arm == "runsc")].into());
            notes.extend(needs_bash.then(|| (Reading::NEEDED_SHELL.into(), "bash".into())));
        }
        run
    }

    #[test]
    fn a_bash_trace_gets_no_verdict_from_another_shell_however_it_is_compared() {
        for compare in [Compare::Each, Compare::Sum] {
            let comparison = host_time(&replayed(compare, ["dash"; 2], true));
            assert_eq!((comparison.verdict, comparison.warnings.len()), (Verdict::Inconclusive, 1));
            assert!(comparison.standing.has(DoubtKind::Unfaithful));
            assert!(messages(&comparison).contains("dash"));

            let comparison = host_time(&replayed(compare, ["bash"; 2], true));
            assert_eq!((comparison.verdict, comparison.warnings.len()), (Verdict::Slower, 0));
        }
    }

    #[test]
    fn an_image_whose_bash_ran_in_one_arm_is_not_said_to_have_none() {
        for (shells, blamed) in [(["bash", "dash"], "runsc"), (["dash", "bash"], "runc")] {
            for needs_bash in [false, true] {
                let said = messages(&host_time(&replayed(Compare::Each, shells, needs_bash)));
                assert!(
                    said.contains(&format!("{blamed} could not start the image's bash")),
                    "{said}"
                );
                assert!(!said.contains("has no bash"), "{said}");
            }
        }
    }

    #[test]
    fn a_trace_of_no_known_shell_keeps_its_verdict_and_the_shells_are_named() {
        let comparison = host_time(&replayed(Compare::Each, ["bash", "dash"], false));
        assert_eq!(comparison.verdict, Verdict::Slower);
        assert!(messages(&comparison).contains("in dash under runsc and in bash under runc"));
        assert!(messages(&comparison).contains("so dash ran the commands"));
    }
}
