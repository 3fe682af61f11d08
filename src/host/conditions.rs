//! What else the host was doing around a sample.

use serde::{Deserialize, Serialize};

/// `None` is unknown. Shares run from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// Before the sample.
    pub load1: Option<f64>,
    /// The share of all CPUs in use in a short pause before the sample.
    pub busy_before: Option<f64>,
    pub page_cache_bytes: Option<u64>,
    /// Whether the last sandbox's processes and writes were gone in time.
    pub settled: Option<bool>,
    /// Over the sample, like the pressures.
    pub steal: Option<f64>,
    pub cpu_pressure: Option<f64>,
    pub memory_pressure: Option<f64>,
    pub io_pressure: Option<f64>,
}
