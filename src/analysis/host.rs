//! What about a host, or its runtimes, makes figures less sure. `doctor` and the report share it.

use itertools::Itertools;
use jiff::civil::Date;

use super::{Warning, WarningKind};
use crate::base::text::{count, some_of};
use crate::base::units::{Quantity, Unit};
use crate::model::{ArmFacts, Conditions, HostFacts, Isolation};
use crate::protocol::Warnings;

/// `conditions` are one reading or each sample's. `date` is the day of the measurement, so that a
/// report stays the same as it ages.
pub fn host_warnings(
    host: &HostFacts,
    conditions: &[&Conditions],
    arms: &[ArmFacts],
    date: Date,
    limits: &Warnings,
) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(emulation(host));
    warnings.extend(activity(conditions, limits));
    warnings.extend(settings(host));
    warnings.extend(unequal_cpus(arms));
    // The control is the baseline's runtime again.
    let runtimes: Vec<&ArmFacts> = arms.iter().unique_by(|arm| &arm.runtime).collect();
    warnings.extend(runtimes.iter().copied().filter_map(unverified));
    warnings.extend(arms.iter().filter_map(|arm| start_delay(arm, arms)).unique());
    warnings.extend(old_releases(&runtimes, date, limits));
    warnings
}

/// For `doctor`: a gVisor that works here only because it does not use its own network stack.
pub fn broken_netstack(host: &HostFacts, arms: &[ArmFacts]) -> Option<String> {
    const FIXED: Date = jiff::civil::date(2024, 8, 7);
    const FIRST_KERNEL: (u32, u32) = (6, 11);
    let numbers = host.kernel.as_deref()?.split(['.', '-']).map_while(|part| part.parse().ok());
    let kernel: (u32, u32) = numbers.take(2).collect_tuple()?;
    let is_old = |arm: &&ArmFacts| {
        arm.identity.isolation == Some(Isolation::Gvisor)
            && arm.released.is_some_and(|day| day < FIXED)
    };
    let old = arms.iter().filter(is_old).map(|arm| &arm.name).join(", ");
    (kernel >= FIRST_KERNEL && !old.is_empty()).then(|| {
        format!(
            "The gVisor of {old} cannot start its own network stack on Linux 6.11 and later (gVisor \
             issue 10704), so here it runs only with --network=none or --network=host. Release \
             20240807 fixes that."
        )
    })
}

pub fn emulation(host: &HostFacts) -> Option<Warning> {
    host.is_emulated().then(|| {
        WarningKind::Emulated.says(
            "The host is emulated: QEMU runs its CPU in software. Its times and CPU figures, and \
             their ratios, say nothing about real hardware.",
        )
    })
}

fn activity(conditions: &[&Conditions], limits: &Warnings) -> Vec<Warning> {
    let mean_above = |limit: f64, of: fn(&&Conditions) -> Option<f64>| {
        let shares: Vec<f64> = conditions.iter().filter_map(of).collect();
        let mean = shares.iter().sum::<f64>() / shares.len().max(1) as f64;
        (mean > limit).then(|| Unit::Fraction.of(mean))
    };
    let busy = mean_above(limits.busy_share, |c| c.busy_before).map(|share| {
        WarningKind::Busy.says(format!(
            "Busy host: {share} of its CPU was in use while no sample ran. Stop other work before \
             measuring."
        ))
    });
    let steal = mean_above(limits.steal_share, |c| c.steal).map(|share| {
        WarningKind::Steal.says(format!(
            "Steal time: in the average sample, the hypervisor gave {share} of this machine's CPU \
             time to others."
        ))
    });
    let early = conditions.iter().filter(|c| c.settled == Some(false)).count();
    let unsettled = (early > 0).then(|| {
        WarningKind::Unsettled.says(format!(
            "{early} of {} began before the last sandbox's processes and writes were gone. A \
             longer settle_timeout would wait for them.",
            count(conditions.len(), "sample")
        ))
    });
    [busy, steal, unsettled].into_iter().flatten().collect()
}

fn settings(host: &HostFacts) -> impl Iterator<Item = Warning> {
    let governor = host.governor.as_ref().filter(|name| *name != "performance").map(|name| {
        WarningKind::Governor.says(format!(
            "The CPU's frequency governor is {name}, so its speed can follow the load. The \
             performance governor holds it steady."
        ))
    });
    let swap = host.swap_bytes.filter(|bytes| *bytes > 0).map(|bytes| {
        WarningKind::Swap.says(format!(
            "The host has {} of swap. Pages that are swapped out cost time and are missing from \
             memory figures.",
            Quantity::bytes(bytes)
        ))
    });
    let battery = (host.on_battery == Some(true)).then(|| {
        WarningKind::Battery.says("The host runs on its battery, which may throttle the CPU.")
    });
    [governor, swap, battery].into_iter().flatten()
}

fn unequal_cpus(arms: &[ArmFacts]) -> Option<Warning> {
    let seen: Vec<_> = arms.iter().filter_map(|arm| Some((&arm.name, arm.guest.nproc?))).collect();
    (!seen.iter().map(|(_, cpus)| cpus).all_equal()).then(|| {
        WarningKind::UnequalCpus.says(format!(
            "Under equal limits the arms see unequal CPU counts ({}). A program that chooses its \
             number of threads from nproc does different work in each.",
            seen.iter().map(|(arm, cpus)| format!("{arm} {cpus}")).join(", ")
        ))
    })
}

fn unverified(arm: &ArmFacts) -> Option<Warning> {
    arm.identity.isolation.is_none().then(|| {
        let why = arm.identity.evidence.trim_end_matches('.');
        let why = if why.is_empty() { "its processes could not be seen" } else { why };
        WarningKind::Unverified.says(format!("What {} runs is unverified: {why}.", arm.name))
    })
}

/// The same for all arms that wait alike, so that they share one note.
pub(super) fn start_delay(arm: &ArmFacts, all: &[ArmFacts]) -> Option<Warning> {
    let delay = arm.start_delay.as_ref()?;
    let names = names_of(all, |other| other.start_delay == arm.start_delay);
    Some(WarningKind::StartDelay.says(format!("Every start of {names} is inflated: {delay}")))
}

/// The arms of which a warning holds, as a sentence names them.
pub(super) fn names_of(arms: &[ArmFacts], holds: impl Fn(&ArmFacts) -> bool) -> String {
    const MOST_NAMED: usize = 6;
    some_of(arms.iter().filter(|arm| holds(arm)).map(|arm| arm.name.clone()).collect(), MOST_NAMED)
}

fn old_releases(arms: &[&ArmFacts], date: Date, limits: &Warnings) -> Option<Warning> {
    let is_old = |released: &Date| {
        date.duration_since(*released).as_hours() / 24 > limits.release_age_days.into()
    };
    let describe =
        |arm: &&ArmFacts| Some(format!("{} dates from {}", arm.name, arm.released.filter(is_old)?));
    let old = arms.iter().filter_map(describe).join(", ");
    let age = match limits.release_age_days {
        365 => "a year".to_owned(),
        days => count(days as usize, "day"),
    };
    (!old.is_empty()).then(|| {
        WarningKind::OldRelease
            .says(format!("Over {age} old: {old}. A current release may cost more or less."))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthetic;
    use WarningKind::*;

    fn kinds(host: &HostFacts, conditions: &[&Conditions], arms: &[ArmFacts]) -> Vec<WarningKind> {
        let limits = synthetic::protocol().warnings;
        let found = host_warnings(host, conditions, arms, Date::constant(2026, 1, 1), &limits);
        found.iter().map(|warning| warning.kind).collect()
    }

    #[test]
    fn a_quiet_host_and_an_unknown_one_get_no_warning() {
        let host = HostFacts {
            governor: Some("performance".into()),
            swap_bytes: Some(0),
            on_battery: Some(false),
            ..HostFacts::default()
        };
        let quiet = Conditions { busy_before: Some(0.25), steal: Some(0.0), ..Default::default() };
        let arms = synthetic::run(&["runc", "runsc"]).manifest.arms;
        assert_eq!(kinds(&host, &[&quiet], &arms), []);
        assert_eq!(kinds(&HostFacts::default(), &[&Conditions::default()], &[]), []);
    }

    #[test]
    fn each_fault_of_the_host_gets_its_warning() {
        let host = HostFacts {
            governor: Some("powersave".into()),
            swap_bytes: Some(1 << 30),
            on_battery: Some(true),
            ..HostFacts::default()
        };
        let conditions = Conditions {
            busy_before: Some(0.3),
            steal: Some(0.1),
            settled: Some(false),
            ..Conditions::default()
        };
        let expected = [Busy, Steal, Unsettled, Governor, Swap, Battery];
        assert_eq!(kinds(&host, &[&conditions], &[]), expected);
    }

    #[test]
    fn the_bug_in_gvisors_network_stack_needs_both_an_old_release_and_a_new_kernel() {
        let mut arms = synthetic::run(&["runc", "runsc"]).manifest.arms;
        arms[1].identity.isolation = Some(Isolation::Gvisor);
        for (kernel, day, named) in
            [("6.11.0-9", 6, true), ("7.3.0", 6, true), ("6.9.1", 6, false), ("7.3.0", 7, false)]
        {
            arms[1].released = Some(jiff::civil::date(2024, 8, day));
            let host = HostFacts { kernel: Some(kernel.into()), ..HostFacts::default() };
            assert_eq!(broken_netstack(&host, &arms).is_some(), named, "{kernel} {day}");
        }
    }

    #[test]
    fn arms_are_warned_of_for_cpus_identity_and_a_release_over_a_year_old() {
        let mut arms = synthetic::run(&["runc", "runsc"]).manifest.arms;
        arms[1].released = Some(Date::constant(2025, 1, 1));
        assert_eq!(kinds(&HostFacts::default(), &[], &arms), []);
        arms[1].released = Some(Date::constant(2024, 12, 31));
        arms[1].identity.isolation = None;
        arms[0].guest.nproc = Some(8);
        arms[1].guest.nproc = Some(2);
        assert_eq!(kinds(&HostFacts::default(), &[], &arms), [UnequalCpus, Unverified, OldRelease]);
    }
}
