//! Warnings, carried as data on what they are about. Every report shows those of a comparison
//! beside its verdict.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Warning {
    pub kind: WarningKind,
    /// One or more whole sentences.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WarningKind {
    // On a comparison.
    Survivors,
    NoisyControl,
    Resampling,
    StartDelay,
    Fidelity,
    OtherWork,
    PartialReplay,
    LeftOut,
    /// The arm and the baseline differ in a way that may change the work. The verdict stands.
    UnequalArms,
    /// A known trait of the runtime may explain the figure, or the failure.
    KnownCause,
    UnjudgedUnits,
    /// The baseline cannot do the workload.
    NoBaseline,
    UnknownUnit,
    DependentSamples,
    // On the run.
    Emulated,
    Busy,
    Drift,
    Steal,
    Governor,
    Swap,
    Battery,
    Unsettled,
    UnequalCpus,
    OldRelease,
    Unverified,
    NodeDiffers,
    OpenNetwork,
    /// The cluster gave the pods something else than the protocol asks for.
    ChangedPods,
    // On either.
    MemoryGap,
}

impl WarningKind {
    pub fn says(self, message: impl Into<String>) -> Warning {
        Warning { kind: self, message: crate::base::text::bounded(&message.into(), 2000) }
    }
}
