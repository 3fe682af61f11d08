//! Finding the nodes by asking the scheduler, which needs no right to list them, and leaves out
//! those that are cordoned, tainted or full. The same pods wake a pool that has scaled to zero.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::pod::Pod;
use super::seen::{ScaleUp, Seen, Stuck};
use super::spec::{PodSpec, name_term, requiring};
use super::unscheduled;
use crate::backend::Note;
use crate::model::Obstacle;
use crate::model::runtime_class::NO_CLASS;

/// The most nodes of one run.
const MOST: usize = 250;
/// The same without `--nodes`, so that a large cluster is not covered by accident.
pub const MOST_UNASKED: usize = 10;

/// How long an autoscaler gets to say that a node is coming. The usual one looks every 10 s.
const WORD: Duration = Duration::from_secs(30);
/// After this long, the Cluster Autoscaler itself gives a node up.
const LONGEST_SCALE_UP: Duration = Duration::from_secs(15 * 60);

pub struct Scout<'a> {
    pub cluster: &'a Cluster,
    pub plain: &'a PodSpec,
    /// What `--nodes` requires.
    pub selector: &'a [Value],
    pub note: Note<'a>,
    pub warn: Note<'a>,
}

pub struct FoundNodes {
    /// By name.
    pub nodes: Vec<String>,
    /// Where only pods without a class have a node: what stops each class.
    pub unplaced: Vec<(String, Obstacle)>,
}

impl Scout<'_> {
    /// The nodes that take a pod of any of the arms' classes. If none does, waits for one.
    pub fn find_for_arms(&self) -> Result<FoundNodes> {
        let classes = self.cluster.admitted.classes();
        let asked = if classes.is_empty() { vec![NO_CLASS] } else { classes.clone() };
        let mut nodes = Vec::new();
        for class in &asked {
            self.gather(class, &mut nodes)?;
        }
        let mut last_word = None;
        // One pool is enough: all arms run on one node, and another kind would be left out.
        for class in &asked {
            if !nodes.is_empty() {
                break;
            }
            let seen = self.await_node(class)?;
            nodes.extend(seen.node);
            self.gather(class, &mut nodes)?;
            match seen.scale_up {
                Some(word) => last_word = Some(word),
                None => break,
            }
        }
        let mut unplaced = Vec::new();
        if nodes.is_empty() {
            self.gather(NO_CLASS, &mut nodes)?;
            for class in classes.into_iter().filter(|_| !nodes.is_empty()) {
                unplaced.push((class.to_owned(), self.obstacle(class, last_word.as_ref())?));
            }
        }
        Ok(FoundNodes { nodes: self.conclude(nodes, last_word.as_ref())?, unplaced })
    }

    /// The nodes that are there now, whatever their runtimes.
    pub fn find_present(&self) -> Result<Vec<String>> {
        let mut nodes = Vec::new();
        self.gather(NO_CLASS, &mut nodes)?;
        self.conclude(nodes, None)
    }

    /// Those of these nodes that still take a pod.
    pub fn find_again(&self, nodes: &[String]) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for node in nodes {
            if let Placement::On(node) = place(self.cluster, &self.plain.clone().on(node))? {
                found.push(node);
            }
        }
        if found.is_empty() {
            bail!(
                "none of the run's nodes ({}) takes a pod now; start a new run",
                nodes.join(", ")
            );
        }
        Ok(found)
    }

    /// Fails if there is no node, and tells of those that `--nodes` selects in vain.
    fn conclude(&self, mut nodes: Vec<String>, word: Option<&ScaleUp>) -> Result<Vec<String>> {
        if nodes.is_empty() {
            let Obstacle { reason, fix } = self.obstacle(NO_CLASS, word)?;
            bail!("{reason}. Fix: {fix}");
        }
        if !self.selector.is_empty()
            && let Some(fix) = unscheduled::taint_fix(self.cluster, &self.spec(NO_CLASS, &nodes))?
        {
            (self.warn)(&format!("--nodes also selects nodes with a taint. To use them, {fix}"));
        }
        nodes.sort();
        Ok(nodes)
    }

    fn obstacle(&self, class: &str, word: Option<&ScaleUp>) -> Result<Obstacle> {
        let mut obstacle = unscheduled::explain(self.cluster, &self.spec(class, &[]))?;
        obstacle.reason += &match word {
            Some(ScaleUp::Refused(said)) => format!(". The autoscaler says: {said}"),
            Some(ScaleUp::Coming(_)) => ". The autoscaler's node did not come in time".into(),
            None => String::new(),
        };
        Ok(obstacle)
    }

    /// For any of the selected nodes but these. Those that the classes ask for are preferred.
    fn spec(&self, class: &str, others: &[String]) -> PodSpec {
        let mut labels = self.selector.to_vec();
        // A term without any requirement matches no node.
        labels.push(json!({"key": "kubernetes.io/os", "operator": "Exists"}));
        let mut term = json!({"matchExpressions": labels});
        // Karpenter ignores a pod that has this field, so only the first can make it add a node.
        if !others.is_empty() {
            term["matchFields"] = others.iter().map(|node| name_term("NotIn", node)).collect();
        }
        let preference = |(key, value)| {
            let term = json!({"key": key, "operator": "In", "values": [value]});
            json!({"weight": 100, "preference": {"matchExpressions": [term]}})
        };
        let mut affinity = requiring(term);
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] =
            self.cluster.admitted.node_labels().into_iter().map(preference).collect();
        PodSpec { affinity, ..self.plain.clone().under(class) }
    }

    /// Adds the nodes that take a pod of this class now.
    fn gather(&self, class: &str, found: &mut Vec<String>) -> Result<()> {
        while !self.selector.is_empty() || found.len() < MOST_UNASKED {
            match place(self.cluster, &self.spec(class, found))? {
                Placement::On(_) if found.len() == MOST => {
                    bail!("--nodes selects over {MOST} nodes; narrow it")
                }
                Placement::On(node) => found.push(node),
                Placement::Nowhere(_) => break,
            }
        }
        Ok(())
    }

    /// Leaves a pod Pending for as long as an autoscaler says that a node is coming for it.
    fn await_node(&self, class: &str) -> Result<Seen> {
        let pods = if class == NO_CLASS { "our pods".into() } else { format!("a pod of {class}") };
        (self.note)(&format!("No node takes {pods} now. Asking for one, if the cluster scales."));
        let pod = Pod::requested(self.cluster, &self.spec(class, &[]))?;
        let board = &self.cluster.board;
        let is_over = |seen: &Seen| seen.node.is_some() || seen.has_ended();
        let start = Instant::now();
        let mut seen = board.wait(&pod.name, WORD, |it| is_over(it) || it.scale_up.is_some())?;
        while let Some(ScaleUp::Coming(said)) = &seen.scale_up
            && let Some(left) = LONGEST_SCALE_UP.checked_sub(start.elapsed())
            && !is_over(&seen)
        {
            (self.note)(&format!("A node is coming ({said}). Waiting for it."));
            let is_coming = |seen: &Seen| matches!(seen.scale_up, Some(ScaleUp::Coming(_)));
            board.wait(&pod.name, left, |it| is_over(it) || !is_coming(it))?;
            // After a failure it may turn to another pool or zone.
            seen = board.wait(&pod.name, WORD * 2, |it| is_over(it) || is_coming(it))?;
        }
        pod.strike_off()?;
        Ok(seen)
    }
}

/// What the scheduler does with a pod.
pub enum Placement {
    /// With the node's name.
    On(String),
    /// With the reason.
    Nowhere(String),
}

/// The pod is deleted at once.
pub fn place(cluster: &Cluster, spec: &PodSpec) -> Result<Placement> {
    let pod = Pod::requested(cluster, spec)?;
    let placed = pod.wait_until(cluster.api.deadline, |seen| seen.node.is_some());
    pod.strike_off()?;
    match placed {
        Ok(seen) => Ok(Placement::On(seen.node.unwrap_or_default())),
        Err(error) => match error.downcast_ref() {
            Some(Stuck::Unschedulable(why)) => Ok(Placement::Nowhere(why.clone())),
            _ => Err(error),
        },
    }
}
