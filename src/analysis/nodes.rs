//! Warnings about where a run was taken: a node that differs from its pool, and a network that was open.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{Analysis, Medians, Point, Series, Warning, WarningKind, interval};
use crate::base::units::Unit;
use crate::model::{Capabilities, Metric};
use crate::protocol::{Resample, Statistics};
use crate::store::Manifest;

/// One warning, however many of these backends leave the network open.
pub fn open_network(backends: impl IntoIterator<Item = Capabilities>) -> Option<Warning> {
    backends.into_iter().any(|backend| backend.leaves_network_open).then(|| {
        WarningKind::OpenNetwork.says(
            "The protocol asks for no network, but in a test between two pods the NetworkPolicy \
             was not seen to close it. Commands may reach whatever a pod in this namespace can.",
        )
    })
}

pub(super) fn warnings(analysis: &Analysis, manifest: &Manifest) -> Vec<Warning> {
    let network = open_network(manifest.backends.iter().map(|backend| backend.capabilities));
    let pods = super::changed_pods(&manifest.arms, &manifest.protocol);
    network.into_iter().chain(pods).chain(differing_nodes(analysis, manifest)).collect()
}

fn differing_nodes(analysis: &Analysis, manifest: &Manifest) -> Vec<Warning> {
    if manifest.nodes().len() < 2 {
        return Vec::new();
    }
    // Among many nodes, one would stand out by chance alone.
    let rules = &manifest.protocol.statistics;
    let confidence = 1.0 - (1.0 - rules.confidence) / manifest.nodes().len() as f64;
    let rules = &Statistics { confidence, resample: Resample::Samples, ..rules.clone() };

    let mut found: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for group in analysis.leading_groups() {
        let Some((baseline, arms)) = group.series.split_first() else { continue };
        let place = format!(
            "in {} of {}",
            Metric::title(&group.subject.metric),
            analysis.variant(&group.subject.workload, &group.subject.labels)
        );
        let mut figures = vec![(format!("{}'s median", baseline.runtime), baseline.clone())];
        for arm in arms {
            figures.push((format!("{}'s ratio", arm.runtime), ratios(arm, baseline)));
        }
        for (what, series) in figures {
            for (node, factor) in outliers(&series, rules) {
                let factor = Unit::Unknown.of(factor);
                found
                    .entry(node)
                    .or_default()
                    .push(format!("{place}, {what} is {factor} times theirs"));
            }
        }
    }
    let differing = found.into_iter().map(|(node, findings)| {
        WarningKind::NodeDiffers.says(format!(
            "The node {} differs from the others: {}. Its samples are in the figures.",
            manifest.node_name(node),
            findings.join("; ")
        ))
    });
    differing.collect()
}

/// The arm over the baseline, round by round.
fn ratios(arm: &Series, baseline: &Series) -> Series {
    let below: HashMap<_, _> = baseline.points.iter().map(|it| (it.round, it.value)).collect();
    let ratio = |point: &Point| {
        let below = below.get(&point.round).filter(|value| **value > 0.0)?;
        Some(Point { value: point.value / below, ..*point })
    };
    Series { points: arm.points.iter().filter_map(ratio).collect(), ..arm.clone() }
}

/// The nodes whose values would get a verdict against those of all the others, with the factor.
fn outliers(series: &Series, rules: &Statistics) -> Vec<(usize, f64)> {
    let nodes = series.nodes.values().copied().sorted().dedup().collect_vec();
    let mut found = Vec::new();
    // Of two nodes, each differs from the other, and once is enough to say so.
    for &node in &nodes[usize::from(nodes.len() == 2)..] {
        let own = series.on_nodes(|it| it == node);
        let rest = series.on_nodes(|it| it != node);
        let Some((arm, baseline)) = own.median().zip(rest.median()) else { continue };
        let factor = Medians { arm, baseline }.ratio();
        if factor.max(1.0 / factor) > rules.slower_above
            && let Some((low, high)) = interval(&own, &rest, rules, Medians::ratio)
            && (low > 1.0 || high < 1.0)
        {
            found.push((node, factor));
        }
    }
    found
}
