//! Fields that keep a part of their meaning, because a figure or a verdict rests on it.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use regex::regex;

use super::{Programs, REDACTED, kept};
use crate::model::{
    Action, Attribution, Candidate, CandidateStatus, FailureKind, Lack, Outcome, Reading, Role,
    Study, Trace,
};
use crate::protocol::{Change, Protocol, Seccomp};
use crate::store::Manifest;

/// Options whose deviations are told in names and numbers alone.
const PLAIN_OPTIONS: &[&str] = &[
    "--runtimes",
    "--workloads",
    "--rounds",
    "--cpus",
    "--memory",
    "--ways",
    "--no-control",
    "--paced",
    "--engine",
    "tune",
];

/// A name for each program, so that figures by program stay.
pub(super) struct Aliases {
    programs: Programs,
    numbers: HashMap<String, usize>,
}

impl Aliases {
    pub(super) fn new(programs: Programs) -> Self {
        Self { programs, numbers: HashMap::new() }
    }

    fn of(&mut self, program: String) -> String {
        if self.programs == Programs::KeepKnown
            && kept::PROGRAMS.split_whitespace().contains(program.as_str())
        {
            return program;
        }
        let next = self.numbers.len() + 1;
        format!("program-{}", self.numbers.entry(program).or_insert(next))
    }
}

pub(super) fn manifest(manifest: &mut Manifest) {
    for entry in &mut manifest.registration.entries {
        entry.changes.iter_mut().for_each(change);
    }
    for deviation in &mut manifest.deviations {
        match deviation.split_whitespace().next() {
            Some(option) if PLAIN_OPTIONS.contains(&option) => {}
            Some(option @ ("--trace" | "--repo" | "--image" | "--from")) => {
                *deviation = format!("{option} {REDACTED}");
            }
            _ => remove(deviation),
        }
    }
    for arm in &mut manifest.arms {
        command(&mut arm.path, &mut arm.args);
        for file in &mut arm.programs {
            file.path = program(&file.path);
        }
    }
    for arm in &mut manifest.protocol.arms {
        command(&mut arm.path, &mut arm.args);
    }
    containers(&mut manifest.protocol);
    manifest.tuning.iter_mut().flat_map(|tuning| &mut tuning.candidates).for_each(candidate);
    // An arm's probe runs nothing of the user's. A workload's failure may quote them.
    // A cluster's refusal may name its nodes, users, images and policies.
    let on_cluster = manifest.engine.cluster.is_some();
    for entry in manifest.not_measured.iter_mut().filter(|it| on_cluster || it.workload.is_some()) {
        remove(&mut entry.reason);
    }
}

fn candidate(candidate: &mut Candidate) {
    // The others may quote a path, a flag or a command.
    if candidate.status != CandidateStatus::OnRequest {
        candidate.reason = None;
    }
    // Kata's keys take only words of a fixed list.
    if candidate.kata.take().is_none() {
        candidate.settings.iter_mut().for_each(|setting| command(&mut None, &mut setting.changes));
    }
}

/// Equal texts get equal numbers, so that a report still tells where the arms differ.
fn containers(protocol: &mut Protocol) {
    let mut numbers = HashMap::new();
    let mut number = |text: String| {
        let next = numbers.len() + 1;
        format!("{REDACTED}-{}", numbers.entry(text).or_insert(next))
    };
    let of_arms = protocol.arms.iter_mut().map(|arm| &mut arm.container);
    for container in std::iter::once(&mut protocol.container).chain(of_arms) {
        container.user = container.user.take().map(&mut number);
        let env = std::mem::take(&mut container.env).into_iter();
        container.env = env.map(|(name, value)| (number(name), number(value))).collect();
        if let Some(Seccomp::Profile(path)) = &mut container.seccomp {
            *path = number(path.to_string_lossy().into_owned()).into();
        }
    }
}

pub(super) fn reading(reading: &mut Reading, aliases: &mut Aliases) {
    // The engine's own words name the command that it could not start.
    if let Outcome::Failed(failure) = &mut reading.outcome
        && failure.kind == FailureKind::Runtime
    {
        failure.cause = format!("the runtime failed: {REDACTED}");
    }
    for step in &mut reading.steps {
        let lack = step.evidence.as_mut().and_then(|evidence| evidence.lack.as_mut());
        if let Some(Lack::Program(name) | Lack::Module(name)) = lack {
            *name = aliases.of(std::mem::take(name));
        }
    }
    reading.memory.iter_mut().for_each(memory);
}

pub(super) fn trace(trace: &mut Trace, aliases: &mut Aliases) {
    for step in &mut trace.steps {
        let program = crate::transcript::program_of(&step.action);
        if let Action::Command { command } = &mut step.action {
            *command = aliases.of(program);
        }
    }
}

pub(super) fn study(study: &mut Study, aliases: &mut Aliases) {
    for step in study.passes.values_mut().flat_map(|pass| &mut pass.steps) {
        for (program, ..) in &mut step.counts.operations {
            *program = aliases.of(std::mem::take(program));
        }
    }
}

fn memory(memory: &mut Attribution) {
    // A file in memory gives its part its name, and a workload on the host names its own files.
    let roles = memory.processes.iter().map(|process| process.role).collect_vec();
    if roles.contains(&Role::Workload) {
        let of_roles = roles.iter().map(|role| format!("{role} memory"));
        let known = of_roles.chain(kept::PARTS.map(String::from)).collect_vec();
        for part in memory.parts.iter_mut().filter(|part| !known.contains(&part.name)) {
            remove(&mut part.name);
        }
    }
    for process in &mut memory.processes {
        process.cmdline.truncate(1);
        for name in &mut process.cmdline {
            match process.role {
                Role::Workload | Role::Bystander => remove(name),
                _ => *name = program(name),
            }
        }
    }
}

/// Keeps a runtime's program by name, and those flags that are on the list.
fn command(path: &mut Option<String>, args: &mut [String]) {
    *path = path.as_deref().map(program);
    for arg in args {
        if !is_public_flag(arg) {
            remove(arg);
        }
    }
}

pub(super) fn is_public_flag(arg: &str) -> bool {
    kept::FLAGS.split_whitespace().contains(arg)
}

/// Keeps the values that can only be figures of the method, and the digests of files.
fn change(change: &mut Change) {
    let of_the_method = regex!(
        r"(?x) ^ (?: (?:limits|schedule|statistics|warnings) \.
            | workloads \. .* \.
              (?:rounds|warmup_rounds|timeout|read_after|cpu_window|storage|ways|concurrency) $ )"
    );
    if change.is_digest() {
        let kind = change.field.split(' ').next().unwrap_or_default();
        change.field = format!("{kind} {REDACTED}");
    } else if !of_the_method.is_match(&change.field) {
        change.old.iter_mut().chain(&mut change.new).for_each(remove);
        // The name of a build argument or a variable is the last part of its field.
        for table in [".args.", "container.env."] {
            if let Some((owner, _)) = change.field.split_once(table) {
                change.field = format!("{owner}{table}{REDACTED}");
            }
        }
    }
}

/// A program's name, without its folder and its arguments.
fn program(path: &str) -> String {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    name.split_whitespace().next().unwrap_or_default().to_owned()
}

fn remove(text: &mut String) {
    if !text.is_empty() {
        REDACTED.clone_into(text);
    }
}
