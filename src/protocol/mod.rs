//! The protocol: what is measured, how it is judged, and the ledger that fixes both in advance.
//!
//! This is the first stage of a run, and everything later reads its [`Protocol`]. A file gets there
//! in four steps, which [`Source::open`] takes in order:
//!
//! 1. `document` parses the TOML, and remembers the line of each field.
//! 2. `defaults` fills in what the file leaves out.
//! 3. `load` turns the values into the types of `schema` and `kinds`.
//! 4. `check` finds what types cannot rule out. Each mistake is a `Problem` that names its field.
//!
//! `registration` holds a protocol against its `ledger`, by its `fingerprint`. `catalogue` and
//! `candidates` make the arms that `bench tune` tries. `sandbox` reads the files of other sandboxes.

mod candidates;
mod catalogue;
mod check;
mod container;
mod defaults;
mod document;
mod fill;
mod fingerprint;
mod flags;
mod inputs;
pub mod kinds;
mod ledger;
mod load;
pub mod lookalike;
mod outdated;
mod problem;
mod registration;
pub mod sandbox;
mod schema;
mod shipped;
pub mod size;
mod source;
mod tree;
mod written;

pub use candidates::{Installed, Proposal, Selection};
pub use catalogue::{Catalogue, Setting};
pub use container::{Container, STAND_IN, Seccomp, is_unprivileged};
pub use fingerprint::{Change, describe};
pub use flags::Flag;
pub use kinds::compat::Compat;
pub use kinds::density::{
    Burst, Collection, CollectionMode, Density, DensityMetric, Guard, GuardLimit, Phase,
};
pub use kinds::growth::{Grows, Growth};
pub use kinds::network::{Destination, Network};
pub use kinds::replay::{Compare, Replay, Way};
pub use kinds::steps::{ShellStep, Steps, Storage};
pub use kinds::{
    Description, Kind, Topic, exec::Exec, idle::Idle, loaded::Fill, loaded::Loaded,
    startup::Startup,
};
pub use kinds::{checkpoint::Checkpoint, first_command::FirstCommand, pause::Pause};
pub use ledger::{Entry, Registration};
pub use schema::{
    Arm, FORMAT, Hypothesis, Image, Limits, Margins, PageCache, Protocol, Resample, Schedule,
    Statistics, Warnings, Workload,
};
pub use shipped::SHIPPED;
pub use source::Source;
pub use tree::{TreeEntry, file_sha256, is_run_folder, repo_entries, sha256, tree_hash};
