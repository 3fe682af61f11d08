//! The keys of a session: the host's commands that create a sandbox, run in it, and remove it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::placeholders::{check_command, check_env, check_words, mentions};
use crate::model::Isolation;
use crate::protocol::check::Checker;

const MAX_COMMANDS: usize = 100;

const EVERYWHERE: &[&str] = &["state"];
const OF_AN_IMAGE: &[&str] = &["state", "image", "tag"];
const OF_A_SANDBOX: &[&str] = &["state", "id", "folder", "cgroup"];
const OF_CREATE: &[&str] =
    &["state", "image", "tag", "id", "folder", "cgroup", "mounts", "cpus", "memory", "memory_mib"];
const OF_A_MOUNT: &[&str] = &["source", "target", "relative_target"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Session {
    /// What `{image}` is.
    pub image: ImageForm,
    /// Run once for each image, untimed.
    pub prepare: Vec<Vec<String>>,
    pub create: Vec<Vec<String>>,
    /// A command's words follow these.
    pub exec: Vec<String>,
    pub remove: Vec<Vec<String>>,
    /// Undoes `prepare`.
    pub forget: Vec<Vec<String>>,
    /// The words that put a folder of the host into a sandbox. They take the place of `{mounts}`.
    pub mount: Vec<String>,
    /// Prints its release on the first line.
    pub version: Vec<String>,
    /// For these commands, and not for those in the sandbox.
    pub env: BTreeMap<String, String>,
    /// Who runs these commands where `bench` is root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_as: Option<String>,
    /// Its sandboxes are on another machine.
    pub remote: bool,
    /// What runs its commands, if not the host's kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ImageForm {
    /// The path of a tar file of the root file system.
    #[default]
    Tar,
    /// The path of a folder that holds the root file system. All sandboxes share it.
    Directory,
    /// The protocol's `reference`, which the sandbox gets for itself.
    Reference,
}

impl Session {
    /// Every command that it runs on the host, with its key.
    pub fn commands(&self) -> Vec<(&'static str, &[String])> {
        let mut commands = vec![("version", &self.version[..])];
        commands.extend(self.prepare.iter().map(|command| ("prepare", &command[..])));
        commands.extend(self.create.iter().map(|command| ("create", &command[..])));
        commands.push(("exec", &self.exec));
        commands.extend(self.remove.iter().map(|command| ("remove", &command[..])));
        commands.extend(self.forget.iter().map(|command| ("forget", &command[..])));
        commands.retain(|(_, command)| !command.is_empty());
        commands
    }

    /// The programs that its commands start, that of `exec` first.
    pub(super) fn programs(&self) -> Vec<&str> {
        let others = self.commands().into_iter().filter_map(|(_, command)| command.first());
        self.exec.first().into_iter().chain(others).map(String::as_str).unique().collect()
    }

    /// Whether `create` has this placeholder.
    pub fn creates_with(&self, placeholder: &str) -> bool {
        mentions(self.create.iter().flatten(), placeholder)
    }

    pub(super) fn check(&self, check: &mut Checker) {
        for (key, commands, least, known) in [
            ("prepare", &self.prepare, 0, OF_AN_IMAGE),
            ("create", &self.create, 1, OF_CREATE),
            ("remove", &self.remove, 1, OF_A_SANDBOX),
            ("forget", &self.forget, 0, OF_AN_IMAGE),
        ] {
            if commands.len() < least {
                let example = r#"[["program", "argument"]]"#;
                check.fail(key, format!("is missing or empty; write commands, as in {example}"));
            }
            check.length(key, commands.len(), 0..=MAX_COMMANDS);
            for (index, command) in commands.iter().enumerate().take(MAX_COMMANDS) {
                check_host_command(check, &format!("{key}/{index}"), command, known);
            }
        }
        check_host_command(check, "exec", &self.exec, OF_A_SANDBOX);
        if !self.version.is_empty() {
            check_host_command(check, "version", &self.version, EVERYWHERE);
        }
        self.check_mounts(check);
        check_env(check, &self.env, EVERYWHERE);
        if let Some(user) = &self.run_as {
            check.text("run_as", user);
        }
    }

    fn check_mounts(&self, check: &mut Checker) {
        check_words(check, "mount", &self.mount, OF_A_MOUNT);
        let mut with_mounts = self.create.iter().flatten().filter(|it| mentions([*it], "mounts"));
        check.require(
            with_mounts.all(|word| word == "{mounts}"),
            "create",
            "has `{mounts}` inside a word; it stands for several, so make it a word of its own",
        );
        match (self.mount.is_empty(), self.creates_with("mounts")) {
            (false, false) => check.fail("mount", "is never used; put `{mounts}` into `create`"),
            (true, true) => check.fail("create", "has `{mounts}`; add `mount`, which gives them"),
            (false, true) if self.remote => {
                check.fail("mount", "cannot reach a sandbox on another machine; remove it");
            }
            _ => {}
        }
    }
}

/// Its program is found and hashed before anything runs, so no placeholder can name it.
fn check_host_command(check: &mut Checker, key: &str, command: &[String], known: &[&str]) {
    check_command(check, key, command, known);
    if let Some(program) = command.first() {
        super::read::check_program(check, &format!("{key}/0"), program);
    }
}
