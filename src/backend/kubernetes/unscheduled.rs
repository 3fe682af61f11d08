//! Why no node takes a pod, and the flag that helps.
//!
//! The scheduler's message counts nodes by the first test that each fails, and taints come before
//! labels. So it tells of taints on nodes that nobody asked for. To tell those apart, it is asked
//! again with a pod that tolerates a taint and wants a resource that no node has: a node that then
//! lacks only the resource is one that the taint keeps from us. Such a pod never runs anywhere.

use std::sync::LazyLock;

use anyhow::Result;
use itertools::Itertools;
use kube::api::ListParams;
use regex::Regex;
use serde_json::{Value, json};

use super::api::Refusal;
use super::cluster::Cluster;
use super::scout::{Placement, place};
use super::spec::{self, Hold, NO_SUCH_RESOURCE, PodSpec};
use crate::model::{Obstacle, Toleration};

/// Each costs a pod.
const TAINTS_TRIED: usize = 10;

static TAINT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"untolerated taint \{([^:}]+): ([^}]*)\}").expect("a valid pattern")
});

pub fn explain(cluster: &Cluster, spec: &PodSpec) -> Result<Obstacle> {
    let pods = spec.class.as_ref().map_or("our pods".into(), |it| format!("a pod of {it}"));
    let Placement::Nowhere(said) = place(cluster, spec)? else {
        return Ok(Obstacle::new(format!("no node took {pods} in time"), "try again"));
    };
    let fix = match fix_for_room(&said) {
        Some(fix) => fix.to_owned(),
        None => taint_fix(cluster, spec)?.unwrap_or_else(|| fix_for_labels(cluster, spec)),
    };
    // The later sentences are about evicting other people's pods.
    let said = said.split(". ").next().unwrap_or_default().trim_end_matches('.');
    Ok(Obstacle::new(format!("no node takes {pods}: {said}"), fix))
}

/// The scheduler looks at a node's room last, so a node that lacks room is right in all else.
fn fix_for_room(said: &str) -> Option<&'static str> {
    let fixes = [
        ("Insufficient memory", "lower --memory, all of which a pod reserves"),
        ("Insufficient cpu", "lower --cpus, or choose emptier nodes with --nodes"),
        ("Insufficient ephemeral-storage", "lower limits.disk in a copy of the protocol"),
        ("Too many pods", "choose nodes that have room for more pods with --nodes"),
    ];
    fixes.into_iter().find(|(words, _)| said.contains(words)).map(|(_, fix)| fix)
}

fn fix_for_labels(cluster: &Cluster, spec: &PodSpec) -> String {
    let arm = cluster.admitted.arms.iter().find(|arm| Some(&arm.class) == spec.class.as_ref());
    let labels = arm.into_iter().flat_map(|arm| &arm.pod.node_selector);
    let labels = labels.map(|(key, value)| format!(", {key}={value}")).join("");
    format!(
        "check that --nodes selects a node that is not cordoned and has the labels \
         kubernetes.io/arch={}{labels}. Nodes of another architecture need a bench built for it",
        crate::image::architecture()
    )
}

/// How to get past the taints of nodes that the pod asks for, if any has one.
pub fn taint_fix(cluster: &Cluster, spec: &PodSpec) -> Result<Option<String>> {
    let ask = |tolerations: Vec<Value>| {
        let unfit = PodSpec { tolerations, hold: Some(Hold::Unfit), ..spec.clone() };
        match place(cluster, &unfit) {
            Ok(Placement::Nowhere(said)) => Ok(said),
            Ok(Placement::On(_)) => Ok(String::new()),
            // Admission may not let a pod ask for this.
            Err(error) if error.is::<Refusal>() => Ok(String::new()),
            Err(error) => Err(error),
        }
    };
    let said = ask(Vec::new())?;
    if !said.contains("untolerated taint") {
        return Ok(None);
    }
    let mut flags = Vec::new();
    let suspects = read_taints(cluster).unwrap_or_else(|| named_taints(&said));
    for taints in suspects.iter().filter(|taints| !taints.is_empty()).take(TAINTS_TRIED) {
        if reached(&ask(taints.iter().map(spec::toleration).collect())?) > reached(&said) {
            flags.extend(taints.iter().map(|taint| format!("--tolerate {taint}")));
        }
    }
    if !flags.is_empty() {
        return Ok(Some(format!("add {}", flags.iter().unique().join(" "))));
    }
    let is_tainted = reached(&ask(vec![json!({"operator": "Exists"})])?) > reached(&said);
    let fix = "add --tolerate for each taint that `kubectl describe node` shows, unless the node is \
               cordoned or not ready";
    Ok(is_tainted.then(|| fix.into()))
}

/// Each set of taints that a selected node has. `None` without the right to list nodes.
fn read_taints(cluster: &Cluster) -> Option<Vec<Vec<Toleration>>> {
    let api = &cluster.api;
    let selected = ListParams { label_selector: cluster.selector.clone(), ..ListParams::default() };
    let mut sets = Vec::new();
    for node in api.call("list the nodes", api.nodes.list(&selected)).ok()? {
        let taints = node.data["spec"]["taints"].as_array().into_iter().flatten();
        let barring = taints.filter(|taint| taint["effect"] != "PreferNoSchedule");
        let own = barring.filter_map(|it| tolerating(it["key"].as_str()?, it["value"].as_str()));
        let own = own.collect_vec();
        if !sets.contains(&own) {
            sets.push(own);
        }
    }
    Some(sets)
}

/// Only older schedulers name any, and only each node's first.
fn named_taints(said: &str) -> Vec<Vec<Toleration>> {
    let named = TAINT.captures_iter(said).filter_map(|it| tolerating(&it[1], Some(&it[2])));
    named.map(|taint| vec![taint]).collect()
}

/// `None` for the taints that Kubernetes puts on a node that is unwell.
fn tolerating(key: &str, value: Option<&str>) -> Option<Toleration> {
    let value = value.filter(|value| !value.is_empty()).map(str::to_owned);
    let toleration = Toleration { key: key.to_owned(), value, effect: None };
    (!key.starts_with("node.kubernetes.io/")).then_some(toleration)
}

/// How many nodes had the right labels and taints for a pod that fits nowhere.
fn reached(said: &str) -> u32 {
    let before = said.split_once(&format!(" Insufficient {NO_SUCH_RESOURCE}"));
    before.and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schedulers_message_gives_its_taints_and_how_far_the_nodes_got() {
        let said = format!(
            "0/15 nodes are available: 1 node(s) had untolerated taint {{a.io/b: c}}, 1 node(s) had \
             untolerated taint {{d: }}, 1 node(s) had untolerated taint \
             {{node.kubernetes.io/not-ready: }}, 12 Insufficient {NO_SUCH_RESOURCE}."
        );
        assert_eq!(named_taints(&said).iter().flatten().join(" "), "a.io/b=c d");
        assert_eq!((reached(&said), fix_for_room(&said)), (12, None));
        let full =
            "0/2 nodes are available: 1 Insufficient memory, 1 node(s) had untolerated taint(s).";
        assert!(named_taints(full).is_empty() && reached(full) == 0);
        assert!(fix_for_room(full).unwrap().contains("--memory"));
    }
}
