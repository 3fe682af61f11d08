//! The keys of a wrap: a prefix that the runner puts before each command.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::placeholders::{check_command, check_env};
use crate::protocol::check::Checker;

const PLACEHOLDERS: &[&str] = &["tools", "workspace"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wrap {
    pub prefix: Vec<String>,
    /// Variables for the prefix.
    pub env: BTreeMap<String, String>,
    /// What the outer sandbox must allow.
    pub needs: Vec<Need>,
}

crate::base::named! {
    /// Something that an ordinary sandbox forbids, and that a wrap cannot work without.
    Need { UserNamespaces = "user-namespaces" }
}

impl Wrap {
    pub(super) fn check(&self, check: &mut Checker) {
        check_command(check, "prefix", &self.prefix, PLACEHOLDERS);
        check_env(check, &self.env, PLACEHOLDERS);
        check.list("needs", self.needs.iter().map(|need| need.name()), 0..=Need::ALL.len());
    }
}
