//! Kubernetes: a `Backend` for each node. Without the node agent it needs only one namespace.
//!
//! A pod cannot be written to before it runs, and its status is a second late. So its container
//! only waits, events say when it has started, and the files and the command follow by exec.

mod admission;
mod agent;
mod api;
mod cluster;
mod exec;
mod images;
mod lease;
mod machine;
mod network;
mod pod;
mod quantity;
mod quota;
mod refusal;
mod room;
mod sandbox;
mod scout;
mod seen;
mod selector;
mod spec;
mod unscheduled;
mod watch;
mod worker;

pub use agent::Agent;
pub use cluster::{Request, agents, open};
