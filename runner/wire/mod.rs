//! What `bench` and the runner say to each other. Both compile this folder, and a runner never
//! meets another release's `bench`, so the format has no version.

mod codec;
mod counts;
mod entry;
mod event;
mod job;
mod witness;
mod wrap;

pub use codec::{decode, encode};
pub use counts::*;
pub use entry::*;
pub use event::*;
pub use job::*;
pub use witness::*;
pub use wrap::*;

/// The runner's last words in a pod, on standard error. They tell its end from a broken stream.
pub const CONFIRMATION: &str = "\0runner ends\n";
