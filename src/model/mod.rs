//! What is stored. Nothing here does I/O.

mod arm;
mod attribution;
mod backend;
mod check;
mod check_list;
mod ending;
mod engine;
mod evidence;
mod fault;
mod host;
mod keep;
mod label;
mod metric;
mod pod;
mod program;
mod proof;
pub mod runtime_class;
mod sample;
mod session;
mod snapshot;
mod study;
mod toleration;
mod trace;
mod tuning;

pub use arm::{
    ArmFacts, GuestFacts, GvisorNetwork, Identity, Isolation, NotMeasured, Overhead,
    hypervisor_in_configuration, hypervisor_in_protocol,
};
pub use attribution::{Attribution, Part, Process, Role};
pub use backend::{BackendFacts, Capabilities, Obstacle};
pub use check::{Check, CheckResult, Needs};
pub use check_list::CHECKS;
pub use ending::{Ending, FailedPart};
pub use engine::{ClusterFacts, ContainerState, EngineFacts, ImageStore, Whereabouts};
pub use evidence::{Evidence, Lack, Likeness};
pub use fault::Fault;
pub use host::{Conditions, HostFacts};
pub use keep::{Keep, KeepRule};
pub use label::{Label, Labels};
pub use metric::Metric;
pub use pod::{PodFacts, PodLimits};
pub use program::{Program, ProgramChange, ProgramRole};
pub use proof::{Conformance, Forbidden, Namespace, Proof, Write};
pub use sample::{Failure, FailureKind, FinishedUnits, Outcome, Reading, Sample, StepResult};
pub use session::{Profile, Session};
pub use snapshot::{Charges, Entry, Memory, MemoryFile, Snapshot, Usage};
pub use study::{ByOperation, Cause, Counts, Probes, Study, Throttled, TracedPass, TracedStep};
pub use toleration::Toleration;
pub use trace::{Action, Carries, Edit, Match, Skipped, Trace, TraceStep};
pub use tuning::{Candidate, CandidateStatus, ChangedSetting, KataFiles, Risk, Tuning};
