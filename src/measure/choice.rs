//! Picking arms, workloads and limits as the command line says.

use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use itertools::Itertools;

use crate::base::text;
use crate::protocol::{Arm, Limits, Protocol, Seccomp};

/// The command line names something that the protocol does not have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownName(pub(super) String);

/// Applies `--cpus` and `--memory`, and says how they deviate.
pub fn choose_limits(
    limits: &mut Limits,
    cpus: Option<f64>,
    memory: Option<ByteSize>,
) -> Vec<String> {
    let cpus = change_limit("--cpus", &mut limits.cpus, cpus);
    let memory = change_limit("--memory", &mut limits.memory, memory);
    cpus.into_iter().chain(memory).collect()
}

fn change_limit<T: Copy + PartialEq + std::fmt::Display>(
    flag: &str,
    limit: &mut Option<T>,
    asked: Option<T>,
) -> Option<String> {
    let asked = asked.filter(|asked| Some(*asked) != *limit)?;
    let before = limit.replace(asked).map_or("no limit".into(), |before| before.to_string());
    Some(format!("{flag} {asked} in place of {before}"))
}

/// The arms to probe, and how the choice deviates. Each has its paths starting from `root`, and all
/// of its container's settings. A wrap brings its floor with it.
pub fn choose_arms(
    protocol: &Protocol,
    root: &Path,
    asked: &[String],
) -> Result<(Vec<Arm>, Option<String>)> {
    let asked = asked.iter().filter(|name| !protocol.is_control(name)).cloned().collect_vec();
    let (arms, deviation) =
        choose("--runtimes", &asked, &protocol.arms, |arm| (&arm.name, arm.optional))?;
    let floors = arms.iter().filter_map(|arm| protocol.floor_of(arm)).collect_vec();
    let is_chosen = |arm: &&Arm| arms.contains(arm) || floors.contains(arm);
    let mut arms = protocol.arms.iter().filter(is_chosen).cloned().collect_vec();
    for arm in &mut arms {
        if let Some(path) = &mut arm.kata_config {
            *path = std::path::absolute(root.join(&path))?;
        }
        arm.container = protocol.container_of(&arm.name);
        if let Some(Seccomp::Profile(path)) = &mut arm.container.seccomp {
            *path = root.join(&path);
        }
    }
    Ok((arms, deviation))
}

/// The items asked for, in the protocol's order, and how that differs from its own choice.
pub(super) fn choose<T: Clone>(
    flag: &str,
    asked: &[String],
    all: &[T],
    describe: impl Fn(&T) -> (&String, bool),
) -> Result<(Vec<T>, Option<String>), UnknownName> {
    let names = || all.iter().map(|item| describe(item).0.as_str());
    let asked = asked.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect_vec();
    if let Some(unknown) = asked.iter().find(|name| !names().contains(*name)) {
        let nearest = text::nearest(unknown, names()).unwrap_or_default();
        return Err(UnknownName(format!(
            "{flag}: the protocol has no {unknown:?}; did you mean {nearest}? It has {}. To add one, edit a copy from `bench protocol init`",
            names().join(", ")
        )));
    }
    let mut chosen = Vec::new();
    let mut left_out = Vec::new();
    let mut added = Vec::new();
    for item in all {
        let (name, optional) = describe(item);
        let is_chosen = if asked.is_empty() { !optional } else { asked.contains(&name.as_str()) };
        if is_chosen {
            chosen.push(item.clone());
        }
        match (is_chosen, optional) {
            (false, false) => left_out.push(name),
            (true, true) => added.push(name),
            _ => {}
        }
    }
    let mut differences = Vec::new();
    if !left_out.is_empty() {
        differences.push(format!("left out {}", left_out.iter().join(", ")));
    }
    if !added.is_empty() {
        differences.push(format!("added {}", added.iter().join(", ")));
    }
    let deviation = format!("{flag} {}", differences.join(", and "));
    Ok((chosen, (!differences.is_empty()).then_some(deviation)))
}
