//! Warnings that a comparison gets from the rest of its run.

use std::ops::Range;

use itertools::Itertools;

use super::{Analysis, Comparison, Group, Medians, Series, Warning, WarningKind, interval};
use crate::base::units::Unit;
use crate::model::Metric;
use crate::protocol::Protocol;
use crate::store::Manifest;

/// Warns on each figure that holds the start of a runtime which is known to wait.
pub(super) fn mark_start_delays(comparisons: &mut [Comparison], manifest: &Manifest) {
    for comparison in comparisons.iter_mut().filter(|c| holds_a_start(c, &manifest.protocol)) {
        let pair = [&comparison.runtime, &comparison.baseline];
        let involved = manifest.arms.iter().filter(|arm| pair.contains(&&arm.name));
        let delays = involved.filter_map(|arm| super::host::start_delay(arm, &manifest.arms));
        comparison.warnings.extend(delays.unique().collect_vec());
    }
}

/// Says why a figure has no ratio, where the baseline cannot do its workload.
pub(super) fn mark_missing_baseline(comparisons: &mut [Comparison], manifest: &Manifest) {
    for comparison in comparisons {
        let Comparison { baseline, workload, .. } = &*comparison;
        if manifest.leaves_out(baseline, workload) {
            let message =
                format!("{baseline} was not measured in {workload}, so there is no ratio.");
            comparison.warnings.push(WarningKind::NoBaseline.says(message));
        }
    }
}

fn holds_a_start(comparison: &Comparison, protocol: &Protocol) -> bool {
    protocol.workload(&comparison.workload).is_some_and(|it| it.kind.facts().times_a_start)
        && Metric::named(&comparison.metric).is_some_and(Metric::includes_start)
}

/// Holds the last third of the rounds against the first, over all arms, each scaled by its median.
/// Noise alone is not drift: the change's interval must exclude zero.
pub(super) fn drift(analysis: &Analysis, group: &Group, protocol: &Protocol) -> Option<Warning> {
    let rules = &protocol.statistics;
    let mut early = Vec::new();
    let mut late = Vec::new();
    for series in group.series.iter().filter(|series| series.points.len() >= rules.min_samples) {
        let Some(median) = series.median().filter(|median| *median > 0.0) else { continue };
        let scaled = |part: Range<usize>| series.points[part].iter().map(move |p| p.value / median);
        let count = series.points.len();
        let third = series.points.len() / 3;
        early.extend(scaled(0..third));
        late.extend(scaled(count - third..count));
    }
    let early = Series::new("early", early);
    let late = Series::new("late", late);
    let change = late.median()? / early.median()? - 1.0;
    if change.abs() <= protocol.warnings.drift {
        return None;
    }
    let (low, high) = interval(&late, &early, rules, Medians::ratio)?;
    (low > 1.0 || high < 1.0).then(|| {
        WarningKind::Drift.says(format!(
            "The host drifted: {} of {} {} by {} from the first third of the rounds to the last. \
             The runtimes took turns, so this affects them all, but it widens the intervals.",
            group.subject.metric,
            analysis.variant(&group.subject.workload, &group.subject.labels),
            if change > 0.0 { "rose" } else { "fell" },
            Unit::Fraction.of(change.abs()),
        ))
    })
}
