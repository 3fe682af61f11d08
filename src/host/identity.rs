//! Which runtime really ran, by its processes and its guest's kernel.

use serde::{Deserialize, Serialize};

use crate::protocol::Isolation;

/// No `isolation` means unverified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub isolation: Option<Isolation>,
    /// gVisor's platform or Kata's hypervisor.
    pub variant: Option<String>,
    /// What shows it, or why nothing could.
    pub evidence: String,
}
