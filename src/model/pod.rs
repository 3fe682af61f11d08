//! What an arm's pods were really given on a cluster, whose admission may change what is asked for.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::units::Unit;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodFacts {
    pub limits: PodLimits,
    /// The one that its pods are given, or else that of the probe's image.
    pub user: Option<u64>,
    /// By admission, such as a service mesh's.
    pub added_containers: usize,
    /// The file system of an `emptyDir`, as the pod sees it.
    pub volume: Option<String>,
    /// Of its RuntimeClass, where that may be read.
    pub handler: Option<String>,
    /// These two are its RuntimeClass's `scheduling`.
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<serde_json::Value>,
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodLimits {
    pub cpus: Option<f64>,
    pub memory_bytes: Option<f64>,
    pub disk_bytes: Option<f64>,
}

impl fmt::Display for PodLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |bytes: Option<f64>, what: &str| match bytes {
            Some(bytes) => format!("{} of {what}", Unit::Bytes.of(bytes)),
            None => format!("no {what} limit"),
        };
        let cpus = self.cpus.map_or("no CPU limit".into(), |cpus| format!("a CPU limit of {cpus}"));
        let memory = size(self.memory_bytes, "memory");
        write!(f, "{cpus}, {memory} and {}", size(self.disk_bytes, "disk"))
    }
}
