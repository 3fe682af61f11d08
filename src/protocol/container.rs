//! The `[container]` table: what containers are given beside their limits, which is a user,
//! variables and privileges. A backend applies what [`Protocol::container_of`] gives for its arm.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::sandbox::Need;
use super::{Arm, Protocol};
use crate::base::text;

/// Docker's own profile has about 15 KiB.
const MAX_PROFILE: ByteSize = ByteSize::kib(512);

/// The id of the user and the group that take the place of one who may be root. No distribution
/// gives it out, and it fits into a pod's range.
pub const STAND_IN: u32 = 61000;

/// The protocol's `[container]` table, or an arm's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Container {
    /// `USER` or `USER:GROUP`, by name or by number. Without it, the image's user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Added to the engine's usual ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    /// Without it, the engine's own profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seccomp: Option<Seccomp>,
    /// Its commands may make namespaces and mount a `/proc` in them, as bubblewrap does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub user_namespaces: bool,
}

/// What takes the place of the engine's seccomp profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Seccomp {
    Unconfined,
    /// A file in Docker's format.
    Profile(PathBuf),
}

impl Protocol {
    /// The protocol's table with the arm's laid over it. Variables and capabilities add up.
    pub fn container_of(&self, arm: &str) -> Container {
        let own = self.arm(arm).map(|arm| self.own_container(arm)).unwrap_or_default();
        let mut container = own.over(self.container.clone());
        if container.user_namespaces {
            container.seccomp.get_or_insert(Seccomp::Unconfined);
            // With an unmasked `/proc`, root could change the host's kernel through `/proc/sys`.
            if !container.user.as_deref().is_some_and(is_unprivileged) {
                container.user = Some(format!("{STAND_IN}:{STAND_IN}"));
            }
        }
        container
    }

    /// Without the protocol's. A wrap has that of the arm that it is inside, and what it needs.
    pub(super) fn own_container(&self, arm: &Arm) -> Container {
        let Some((wrap, outer)) = arm.wrap().zip(self.outer_of(arm)) else {
            return arm.container.clone();
        };
        let mut own = arm.container.clone().over(outer.container.clone());
        // A session is as loose as its own file makes it.
        own.user_namespaces |=
            outer.sandbox.is_none() && wrap.needs.contains(&Need::UserNamespaces);
        own
    }
}

/// Whether a user is given by number, and has nothing of root's. A name could stand for any id.
pub fn is_unprivileged(user: &str) -> bool {
    user.split(':').all(|id| id.parse::<u16>().is_ok_and(|id| id != 0))
}

impl Container {
    fn over(self, below: Self) -> Self {
        let capabilities = below.capabilities.iter().chain(&self.capabilities);
        Self {
            capabilities: capabilities.map(|name| capability(name)).sorted().dedup().collect(),
            user: self.user.or(below.user),
            env: below.env.into_iter().chain(self.env).collect(),
            seccomp: self.seccomp.or(below.seccomp),
            user_namespaces: self.user_namespaces || below.user_namespaces,
        }
    }

    /// Whether it sets nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The file of its seccomp profile, if it names one.
    pub fn profile(&self) -> Option<&PathBuf> {
        match &self.seccomp {
            Some(Seccomp::Profile(path)) => Some(path),
            Some(Seccomp::Unconfined) | None => None,
        }
    }

    /// What may let a container do more than the engine's defaults do, as phrases.
    pub fn privileges(&self) -> Vec<String> {
        let added = self.capabilities.iter().map(|name| format!("the capability {name}"));
        let mut privileges =
            added.chain(self.seccomp.as_ref().map(Seccomp::to_string)).collect_vec();
        if self.user_namespaces {
            privileges.push("an unmasked /proc and no AppArmor profile (never as root)".into());
        }
        privileges
    }

    /// Every setting as a phrase. Variables may hold secrets, so they are only named.
    pub fn phrases(&self) -> Vec<String> {
        let user = self.user.iter().map(|user| format!("the user {user}"));
        let env = self.env.keys().map(|name| format!("the variable {name}"));
        user.chain(env).chain(self.privileges()).collect()
    }
}

impl Seccomp {
    const UNCONFINED: &str = "unconfined";

    /// The text of a profile, which must look like one of Docker's. Its rules are left to the
    /// engine.
    pub fn read(path: &Path) -> Result<String> {
        let name = path.display();
        let text = text::read(path, MAX_PROFILE)?;
        let profile: serde_json::Value = serde_json::from_str(&text).with_context(|| {
            format!("{name} is not JSON; name a seccomp profile in Docker's format")
        })?;
        // Docker takes a profile without a default action for no filter at all.
        ensure!(
            profile["defaultAction"].as_str().is_some_and(|action| !action.is_empty()),
            "{name} has no `defaultAction`; name a seccomp profile in Docker's format"
        );
        Ok(text)
    }
}

impl From<String> for Seccomp {
    fn from(text: String) -> Self {
        if text == Self::UNCONFINED { Self::Unconfined } else { Self::Profile(text.into()) }
    }
}

impl From<Seccomp> for String {
    fn from(seccomp: Seccomp) -> Self {
        match seccomp {
            Seccomp::Unconfined => Seccomp::UNCONFINED.into(),
            Seccomp::Profile(path) => path.to_string_lossy().into_owned(),
        }
    }
}

impl fmt::Display for Seccomp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unconfined => write!(f, "no seccomp filter"),
            Self::Profile(path) => write!(f, "the seccomp profile {}", path.display()),
        }
    }
}

/// A capability's name in one spelling: Docker takes any case, with or without `CAP_`.
pub(super) fn capability(written: &str) -> String {
    let name = written.to_ascii_uppercase();
    name.strip_prefix("CAP_").unwrap_or(&name).to_owned()
}
