//! The keys of a wrap: a prefix that the runner puts before each command.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::placeholders::{check_command, check_env, check_words, mentions};
use crate::protocol::check::Checker;

const EVERYWHERE: &[&str] = &["tools", "workspace", "state"];
const MAX_COMPANIONS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wrap {
    pub prefix: Vec<String>,
    /// Variables for the prefix.
    pub env: BTreeMap<String, String>,
    /// What the outer sandbox must allow.
    pub needs: Vec<Need>,
    /// An image from which its tools are taken, in place of the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools_from: Option<String>,
    /// Files that the first tool finds by their paths from its own folder, which they keep.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<String>,
    /// The words that deny one path. For each, they go where the prefix has `{rules}`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path_rule: Vec<String>,
    /// The same for a pattern such as `/work/**/secret`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pattern_rule: Vec<String>,
}

crate::base::named! {
    /// Something that an ordinary sandbox forbids, and that a wrap cannot work without.
    Need { UserNamespaces = "user-namespaces" }
}

impl Wrap {
    pub(super) fn check(&self, check: &mut Checker) {
        check_command(check, "prefix", &self.prefix, &[EVERYWHERE, &["rules"]].concat());
        check_env(check, &self.env, EVERYWHERE);
        self.check_rules(check);
        check.list("companions", self.companions.iter(), 0..=MAX_COMPANIONS);
        for (index, path) in self.companions.iter().enumerate().take(MAX_COMPANIONS) {
            let mut parts = path.strip_prefix("../").unwrap_or(path).split('/');
            check.require(
                parts.all(|part| !part.is_empty() && !part.starts_with('.')),
                &format!("companions/{index}"),
                "must be a file in the first tool's package, such as \"../libexec/helper\"",
            );
        }
        if let Some(image) = &self.tools_from {
            let is_plain =
                |letter: char| letter.is_ascii_alphanumeric() || "._-/:@".contains(letter);
            check.require(
                image.starts_with(|first: char| first.is_ascii_alphanumeric())
                    && image.chars().all(is_plain),
                "tools_from",
                "must be an image's name, such as \"debian:trixie-slim\"",
            );
        }
        check.list("needs", self.needs.iter().map(|need| need.name()), 0..=Need::ALL.len());
    }

    fn check_rules(&self, check: &mut Checker) {
        let places =
            || self.prefix.iter().enumerate().filter(|(_, word)| mentions([*word], "rules"));
        for (index, word) in places() {
            check.require(
                word == "{rules}" && index > 0,
                &format!("prefix/{index}"),
                "`{rules}` stands for several words; make it a word of its own, after the program",
            );
        }
        for (key, rule, target) in [
            ("path_rule", &self.path_rule, "path"),
            ("pattern_rule", &self.pattern_rule, "pattern"),
        ] {
            check_words(check, key, rule, &[EVERYWHERE, &[target]].concat());
            if !rule.is_empty() {
                check.require(mentions(rule, target), key, format!("lacks `{{{target}}}`; add it"));
                let message = "is never used; put `{rules}` into `prefix`";
                check.require(places().next().is_some(), key, message);
            }
        }
    }
}
