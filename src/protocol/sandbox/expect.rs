//! `expect`: the isolation that a file claims. An arm whose probe shows less is not measured.

use serde::{Deserialize, Serialize};

use crate::model::{Namespace, Write};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// Those that a command does not share with what is around the sandbox.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_namespaces: Vec<Namespace>,
    /// What becomes of a write outside the working folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_outside: Option<Write>,
    /// Whether its `/proc` shows only its own processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_proc: Option<bool>,
    /// At least so many more than around the sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seccomp_filters: Option<u32>,
    /// At least so many more than around the sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landlock_layers: Option<u32>,
}
