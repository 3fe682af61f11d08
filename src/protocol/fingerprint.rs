//! What a registration fixes: each written field and each file, and one hash of them all.
//!
//! This is version 1 of the scheme. Ledgers depend on every detail of it, and on none of the
//! protocol's types, so that a later `bench` with more fields finds the same hash.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::problem::key;
use super::tree::sha256;
use crate::base::text::shorten;

const SCHEME: &str = "sandbox-bench protocol 1\n";
const FILE: &str = "file ";
const REPO: &str = "repo ";

/// Values by name: `limits.cpus`, `workloads.startup.rounds`, `file images/work/Dockerfile`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprint(BTreeMap<String, String>);

/// One field or file that differs between two fingerprints. A field's value is JSON, a file's is
/// its digest, and `None` means that it is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Fingerprint {
    /// The fingerprint of the written fields alone. Files and repositories are added to it.
    pub fn of(written: &Value) -> Self {
        let mut fingerprint = Self::default();
        for (name, value) in written.as_object().into_iter().flatten() {
            fingerprint.add(key(name), value);
        }
        fingerprint
    }

    fn add(&mut self, field: String, value: &Value) {
        if let Some(table) = value.as_object() {
            for (name, value) in table {
                self.add(format!("{field}.{}", key(name)), value);
            }
        } else if let Some(items) = named_items(value) {
            // By name, so that adding an arm does not show as a change of every later one.
            let order = items.iter().map(|(name, _)| *name).collect();
            self.0.insert(field.clone(), canonical(&order));
            for (name, item) in items {
                let field = format!("{field}.{}", key(name));
                self.add(field.clone(), item);
                self.0.remove(&format!("{field}.name"));
            }
        } else {
            self.0.insert(field, canonical(value));
        }
    }

    pub fn add_file(&mut self, path: &Path, digest: String) {
        self.0.insert(file_field(path), digest);
    }

    /// A built-in sandbox has no file beside the protocol, and a later release may change it.
    pub fn add_built_in_sandbox(&mut self, arm: &str, sha256: &str) {
        self.0.insert(format!("arms.{}.sandbox.sha256", key(arm)), canonical(&sha256.into()));
    }

    pub fn add_repo(&mut self, path: &Path, hash: &str) {
        self.0.insert(repo_field(path), format!("tree:{hash}"));
    }

    /// The protocol's hash, as ledgers and manifests record it.
    pub fn hash(&self) -> String {
        let mut text = SCHEME.to_owned();
        for (field, value) in &self.0 {
            text += &format!("{field}\0{value}\0");
        }
        sha256(text)
    }

    /// What differs in `new`, in the order of the fields' names.
    pub fn changes_to(&self, new: &Self) -> Vec<Change> {
        let fields: BTreeSet<_> = self.0.keys().chain(new.0.keys()).collect();
        let mut changes = Vec::new();
        for field in fields {
            let old = self.0.get(field).cloned();
            let new = new.0.get(field).cloned();
            if old != new {
                changes.push(Change { field: field.clone(), old, new });
            }
        }
        changes
    }

    /// Makes the change, and says whether its old value was this fingerprint's.
    pub fn apply(&mut self, change: &Change) -> bool {
        let old = match &change.new {
            Some(new) => self.0.insert(change.field.clone(), new.clone()),
            None => self.0.remove(&change.field),
        };
        old == change.old
    }

    /// Whether the list `list` has an item called `name`.
    pub fn lists(&self, list: &str, name: &str) -> bool {
        let names = self.0.get(list).and_then(|names| serde_json::from_str(names).ok());
        names.is_some_and(|names: Vec<String>| names.iter().any(|listed| listed == name))
    }
}

pub fn file_field(path: &Path) -> String {
    format!("{FILE}{}", spelled(path))
}

pub fn repo_field(path: &Path) -> String {
    format!("{REPO}{}", spelled(path))
}

/// Bytes that are not UTF-8 are escaped, so that two names never share a field.
fn spelled(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text += &chunk.valid().replace('\\', r"\\");
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

/// The items of a list with their names, if every item has a name of its own.
fn named_items(value: &Value) -> Option<Vec<(&str, &Value)>> {
    let mut items = Vec::new();
    for item in value.as_array()? {
        items.push((item["name"].as_str()?, item));
    }
    let are_unique = items.iter().map(|(name, _)| name).all_unique();
    are_unique.then_some(items)
}

/// JSON with sorted keys, in which `2.0` is `2`.
fn canonical(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(canonical).join(", ")),
        Value::Object(table) => {
            let entries = table.iter().sorted_by_key(|(name, _)| *name);
            let entry = |(name, value): (&String, _)| {
                format!("{}: {}", Value::from(name.as_str()), canonical(value))
            };
            format!("{{{}}}", entries.map(entry).join(", "))
        }
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

impl Change {
    /// Whether it is of a file or a repository, and not of a field.
    pub fn is_digest(&self) -> bool {
        self.field.starts_with(FILE) || self.field.starts_with(REPO)
    }
}

/// `~ limits.cpus: 2 -> 4`, with `+` for what is new and `-` for what is gone.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |value: &str| match value.split_once(':') {
            Some((kind, digest)) if self.is_digest() => format!("{kind}:{}", shorten(digest, 13)),
            _ => value.to_owned(),
        };
        match (self.old.as_deref().map(show), self.new.as_deref().map(show)) {
            (Some(old), Some(new)) => write!(f, "~ {}: {old} -> {new}", self.field),
            (Some(old), None) => write!(f, "- {}: {old}", self.field),
            (None, new) => write!(f, "+ {}: {}", self.field, new.unwrap_or_default()),
        }
    }
}

/// An indented line for each change, then what they outdate.
pub fn describe(changes: &[Change], outdates: &[String]) -> String {
    let lines: String = changes.iter().map(|change| format!("  {change}\n")).collect();
    match outdates {
        [] => format!("{lines}  Outdates no earlier samples."),
        _ => format!("{lines}  Outdates the earlier samples of: {}.", outdates.join(", ")),
    }
}
