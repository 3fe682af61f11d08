//! The keys of a session: the host's commands that create a sandbox, run in it, and remove it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::placeholders::{check_command, check_env, check_words, mentions};
use crate::model::Isolation;
use crate::protocol::check::Checker;

const MAX_COMMANDS: usize = 100;

const FOLDERS: &[&str] = &["state", "temp", "tools"];
const OF_AN_IMAGE: &[&str] = &["image", "tag"];
const OF_A_SANDBOX: &[&str] = &["id", "folder", "cgroup"];
const OF_CREATE: &[&str] = &[
    "mounts",
    "life",
    "cpus",
    "memory",
    "memory_mib",
    "memory_and_swap",
    "pids",
    "max_files",
    "max_processes",
];
const OF_A_MOUNT: &[&str] = &["source", "target", "relative_target"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Session {
    /// What `{image}` is.
    pub image: ImageForm,
    /// Words that several commands need. They take the place of `{options}`.
    pub options: Vec<String>,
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
        let of_create = &[OF_AN_IMAGE, OF_A_SANDBOX, OF_CREATE].concat()[..];
        for (key, commands, least, known) in [
            ("prepare", &self.prepare, 0, OF_AN_IMAGE),
            ("create", &self.create, 1, of_create),
            ("remove", &self.remove, 1, OF_A_SANDBOX),
            ("forget", &self.forget, 0, OF_AN_IMAGE),
        ] {
            if commands.len() < least {
                let example = r#"[["program", "argument"]]"#;
                check.fail(key, format!("is missing or empty; write commands, as in {example}"));
            }
            check.length(key, commands.len(), 0..=MAX_COMMANDS);
            for (index, command) in commands.iter().enumerate().take(MAX_COMMANDS) {
                self.check_command(check, &format!("{key}/{index}"), command, known);
            }
        }
        self.check_command(check, "exec", &self.exec, OF_A_SANDBOX);
        if !self.version.is_empty() {
            self.check_command(check, "version", &self.version, &[]);
        }
        check_words(check, "options", &self.options, FOLDERS);
        check_env(check, &self.env, FOLDERS);
        self.check_mounts(check);
        if let Some(user) = &self.run_as {
            check.text("run_as", user);
        }
    }

    /// `own` are the placeholders that it has beside those of every command.
    fn check_command(&self, check: &mut Checker, key: &str, command: &[String], own: &[&str]) {
        let mut known = [own, FOLDERS, &["options"]].concat();
        known.retain(|name| !(self.remote && *name == "cgroup"));
        check_command(check, key, command, &known);
        // It is found and hashed before anything runs, so no placeholder can name it.
        if let Some(program) = command.first() {
            super::read::check_program(check, &format!("{key}/0"), program);
        }
        for (index, word) in command.iter().enumerate() {
            let lists = ["mounts", "options"].into_iter().filter(|name| mentions([word], name));
            for name in lists.filter(|name| *word != format!("{{{name}}}")) {
                let message =
                    format!("`{{{name}}}` stands for several words; make it one of its own");
                check.fail(&format!("{key}/{index}"), message);
            }
        }
    }

    fn check_mounts(&self, check: &mut Checker) {
        check_words(check, "mount", &self.mount, OF_A_MOUNT);
        match (self.mount.is_empty(), self.creates_with("mounts")) {
            (false, false) => check.fail("mount", "is never used; put `{mounts}` into `create`"),
            (true, true) => check.fail("create", "has `{mounts}`; add `mount`, which gives them"),
            (false, true) if self.remote || self.image == ImageForm::Reference => check.fail(
                "mount",
                "is only for a sandbox on this host, with an image from bench; remove it",
            ),
            _ => {}
        }
    }
}
