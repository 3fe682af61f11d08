//! Where a cluster gave the pods something else than the protocol asks for, or than another arm got.

use itertools::Itertools;

use super::{Warning, WarningKind};
use crate::base::text::count;
use crate::model::{ArmFacts, PodFacts, PodLimits};
use crate::protocol::{Kind, Limits, Protocol};

/// A pod is asked for in whole millicores.
const MILLICORE: f64 = 0.001;

/// Warnings about the whole run.
pub fn changed_pods(arms: &[ArmFacts], protocol: &Protocol) -> Vec<Warning> {
    let arms = arms.iter().filter(|arm| !protocol.is_control(&arm.name));
    let mut changes = Vec::new();
    for (arm, pod) in arms.filter_map(|arm| Some((&arm.name, arm.pod.as_ref()?))) {
        changes.extend(changes_to(pod, protocol).into_iter().map(|change| (change, arm)));
    }
    let mut warnings = Vec::new();
    for change in changes.iter().map(|(change, _)| change).unique() {
        let arms = changes.iter().filter(|(own, _)| own == change).map(|(_, arm)| arm).join(", ");
        warnings.push(WarningKind::ChangedPods.says(format!("In the pods of {arms}, {change}.")));
    }
    warnings
}

fn changes_to(pod: &PodFacts, protocol: &Protocol) -> Vec<String> {
    let mut changes = Vec::new();
    let asked = asked(&protocol.limits);
    if !are_equal(pod.limits, asked) {
        changes.push(format!("admission set {}, in place of {asked}", pod.limits));
    }
    if pod.added_containers > 0 {
        let added = count(pod.added_containers, "container");
        changes.push(format!("admission added {added}, whose cost is in the figures"));
    }
    let mut kinds = protocol.workloads.iter().map(|workload| &workload.kind);
    let may_use_volume = kinds.any(|kind| matches!(kind, Kind::Steps(_) | Kind::Replay(_)));
    if may_use_volume && pod.volume.as_deref() == Some("tmpfs") {
        changes.push(
            "a volume is a tmpfs, so figures for a volume say nothing of a mounted disk".into(),
        );
    }
    changes
}

fn asked(limits: &Limits) -> PodLimits {
    PodLimits {
        cpus: limits.cpus,
        memory_bytes: limits.memory.map(|memory| memory.0 as f64),
        disk_bytes: Some(limits.disk.0 as f64),
    }
}

fn are_equal(one: PodLimits, other: PodLimits) -> bool {
    let has_same_cpus = match one.cpus.zip(other.cpus) {
        Some((one, other)) => (one - other).abs() < MILLICORE * 1.5,
        None => one.cpus == other.cpus,
    };
    has_same_cpus && PodLimits { cpus: other.cpus, ..one } == other
}

/// For the warnings beside a verdict.
pub(super) fn differences(arm: &ArmFacts, baseline: &ArmFacts) -> Option<String> {
    let own = arm.pod.as_ref()?;
    let other = baseline.pod.as_ref()?;
    let mut found = Vec::new();
    let mut note = |own: String, other: String| {
        if own != other {
            found.push(format!("{} has {own}, and {} has {other}", arm.name, baseline.name));
        }
    };
    note(own.limits.to_string(), other.limits.to_string());
    if let Some((own, other)) = own.user.zip(other.user) {
        note(format!("user {own}"), format!("user {other}"));
    }
    let containers = |pod: &PodFacts| count(pod.added_containers.saturating_add(1), "container");
    note(containers(own), containers(other));
    (!found.is_empty()).then(|| format!("The pods differ: {}.", found.join("; ")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::tests::find;
    use crate::analysis::{analyse, replay};

    /// What a run says of itself, and beside its verdict, after `change` to the pods of runsc.
    fn said(change: impl Fn(&mut PodFacts)) -> [String; 2] {
        let mut run = replay::tests::run(|_, _, _, _| {});
        run.manifest.protocol.limits.cpus = Some(2.0);
        let limits = asked(&run.manifest.protocol.limits);
        for arm in &mut run.manifest.arms {
            let pod = arm.pod.insert(PodFacts { limits, user: Some(0), ..PodFacts::default() });
            if arm.name == "runsc" {
                change(pod);
            }
        }
        let analysis = analyse(&run);
        let of = |warnings: &[Warning], kind| {
            warnings.iter().filter(|it| it.kind == kind).map(|it| &it.message).join(" ")
        };
        [
            of(&analysis.warnings, WarningKind::ChangedPods),
            of(&find(&analysis, "host_time").warnings, WarningKind::UnequalArms),
        ]
    }

    #[test]
    fn pods_that_got_what_was_asked_for_need_no_word() {
        assert_eq!(said(|pod| pod.volume = Some("9p".into())), ["", ""]);
    }

    #[test]
    fn other_limits_are_said_of_the_run_and_beside_the_verdict() {
        let [run, verdict] = said(|pod| pod.limits.cpus = Some(0.5));
        assert!(
            run.starts_with("In the pods of runsc, admission set a CPU limit of 0.5,"),
            "{run}"
        );
        assert!(verdict.contains("and runc has a CPU limit of 2,"), "{verdict}");
    }

    #[test]
    fn another_user_a_sidecar_and_a_volume_in_memory_are_said() {
        let [_, verdict] = said(|pod| pod.user = Some(7));
        assert_eq!(verdict, "The pods differ: runsc has user 7, and runc has user 0.");
        assert!(said(|pod| pod.added_containers = 1).iter().all(|it| it.contains("1 container")));
        assert!(said(|pod| pod.volume = Some("tmpfs".into()))[0].contains("a volume is a tmpfs"));
    }
}
