//! The YAML for Kubernetes that `capacity` and `tune` print. Each piece can be applied as it is.
//!
//! Text from a run is written as JSON, which is YAML too and cannot break out of its place.

use serde_json::json;

use super::Block;
use crate::analysis::capacity::{LIMIT_MARGIN, Resources, Sizing};
use crate::base::units::Unit::Fraction;
use crate::model::ArmFacts;
use crate::model::runtime_class::NO_CLASS;
use crate::store::Run;

/// Each arm's RuntimeClass and the resources of its pods.
pub(super) fn sizings(run: &Run, arms: &[Sizing]) -> Vec<Block> {
    let manifest = &run.manifest;
    let on_cluster = manifest.engine.cluster.is_some();
    let mut blocks = Vec::new();
    for arm in arms {
        // A sandbox that comes from a file is no runtime that a node could be given.
        let is_runtime = manifest.protocol.arm(&arm.runtime).is_none_or(|it| it.sandbox.is_none());
        let facts = manifest.arms.iter().find(|facts| facts.name == arm.runtime && is_runtime);
        let pieces = facts.map(|facts| sizing(arm, facts, on_cluster)).unwrap_or_default();
        if !pieces.is_empty() {
            blocks.push(Block::Heading(arm.runtime.clone()));
            blocks.extend(pieces.into_iter().map(Block::Output));
        }
    }
    if blocks.is_empty() {
        return blocks;
    }
    let mut introduction = format!(
        "The overhead is an idle sandbox. With it, the requests make the scheduler pack about the \
         safe count. The memory limit is {} above the highest peak that was seen.",
        Fraction.of(LIMIT_MARGIN - 1.0)
    );
    if !on_cluster {
        introduction += " Each handler must be the runtime's name on your nodes. If only some \
                         have it, give the class a `scheduling` that selects them.";
    }
    blocks.insert(0, Block::Paragraph(introduction));
    blocks
}

fn sizing(arm: &Sizing, facts: &ArmFacts, on_cluster: bool) -> Vec<String> {
    let mut pieces = Vec::new();
    // Without either figure, the pod would look ready to use and not be.
    let mut requests = arm.requests.filter(|it| it.cpu.is_some());
    let mut limits = arm.limits.filter(|it| it.memory.is_some());
    let mut choice = String::new();
    if facts.runtime == NO_CLASS {
        // There is no class to declare the overhead, so the pod asks for it.
        requests = requests.map(|it| sum(it, arm.pod_overhead.unwrap_or_default()));
        if let Some((limits, requests)) = limits.as_mut().zip(requests) {
            limits.cpu = limits.cpu.zip(requests.cpu).map(|(limit, request)| limit.max(request));
        }
    } else {
        let name = if on_cluster { facts.runtime.clone() } else { label(&arm.runtime) };
        choice = format!("runtimeClassName: {}\n", json!(name));
        if let Some(overhead) = arm.pod_overhead {
            let head = match on_cluster {
                true => as_it_is(facts),
                false => new_class(&name, &label(&facts.runtime)),
            };
            pieces.push(format!("{head}overhead:\n  podFixed:\n{}", overhead.yaml("    ")));
        }
    }
    if let Some((requests, limits)) = requests.zip(limits) {
        pieces.push(format!(
            "# In the pod's spec\n{choice}containers:\n  - name: agent\n    resources:\n      \
             requests:\n{}      limits:\n{}",
            requests.yaml("        "),
            limits.yaml("        ")
        ));
    }
    pieces
}

fn sum(requests: Resources, overhead: Resources) -> Resources {
    Resources {
        cpu: requests.cpu.map(|cpu| cpu + overhead.cpu.unwrap_or_default()),
        memory: requests.memory.map(|memory| memory + overhead.memory.unwrap_or_default()),
    }
}

/// A class of the cluster's, up to its overhead. Without its handler, it can only be patched.
fn as_it_is(facts: &ArmFacts) -> String {
    let Some((pod, handler)) = facts.pod.as_ref().and_then(|it| Some((it, it.handler.as_ref()?)))
    else {
        let name = json!(facts.runtime);
        return format!("# kubectl patch runtimeclass {name} --type merge --patch-file FILE\n");
    };
    let mut text = new_class(&facts.runtime, handler);
    if !pod.node_selector.is_empty() || !pod.tolerations.is_empty() {
        text += &format!(
            "scheduling:\n  nodeSelector: {}\n  tolerations: {}\n",
            json!(pod.node_selector),
            json!(pod.tolerations)
        );
    }
    text
}

pub(super) fn new_class(name: &str, handler: &str) -> String {
    format!(
        "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata:\n  name: {}\nhandler: {}\n",
        json!(name),
        json!(handler)
    )
}

/// As Kubernetes wants a name: at most 63 small letters, digits and inner hyphens.
pub(super) fn label(name: &str) -> String {
    let parts = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let joined = Vec::from_iter(parts.filter(|part| !part.is_empty())).join("-").to_lowercase();
    format!("{joined:.63}").trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::capacity::tests::{NODE, run, sized};
    use crate::model::PodFacts;

    /// For an arm whose idle sandbox takes 50m and 16Mi, and whose session 36m and 496Mi more.
    fn on_cluster(class: &str, pod: PodFacts) -> Vec<String> {
        let capacity = sized(&run(), NODE);
        let arm = capacity.runtimes.iter().find(|arm| arm.runtime == "runsc").unwrap();
        let facts = ArmFacts { runtime: class.into(), pod: Some(pod), ..ArmFacts::default() };
        sizing(arm, &facts, true)
    }

    #[test]
    fn a_clusters_class_keeps_its_name_handler_and_scheduling_or_is_only_patched() {
        let node_selector = [("pool".into(), "a\nb".into())].into();
        let pod = PodFacts { handler: Some("own".into()), node_selector, ..PodFacts::default() };
        let pieces = on_cluster("gvisor", pod);
        let expected =
            "name: \"gvisor\"\nhandler: \"own\"\nscheduling:\n  nodeSelector: {\"pool\":\"a\\nb\"}";
        assert!(pieces[0].contains(expected), "{}", pieces[0]);
        assert!(pieces[1].contains("runtimeClassName: \"gvisor\""));
        let patch = &on_cluster("gvisor", PodFacts::default())[0];
        assert!(patch.starts_with("# kubectl patch") && !patch.contains("handler"), "{patch}");
    }

    #[test]
    fn a_pod_of_the_default_runtime_asks_for_its_overhead_itself() {
        let [pod] = &on_cluster(NO_CLASS, PodFacts::default())[..] else { panic!("a class") };
        assert!(pod.contains("cpu: 86m\n        memory: 512Mi") && !pod.contains("Class"), "{pod}");
    }

    #[test]
    fn no_name_can_break_out_of_the_yaml() {
        assert_eq!(label("_My.arm\"\nkind: Pod "), "my-arm-kind-pod");
        assert_eq!(label(&"ab-".repeat(40)).len(), 62);
    }
}
