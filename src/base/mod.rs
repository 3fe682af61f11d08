//! What every other module may use, and what knows nothing of sandboxes.

pub mod build;
pub(crate) mod caller;
pub mod clock;
pub(crate) mod counter_file;
pub mod interrupt;
pub(crate) mod links;
#[cfg(target_env = "gnu")]
pub mod lookups;
mod named;
pub mod order;
pub(crate) mod parallel;
pub mod random;
mod suspension;
pub(crate) mod temporary;
pub mod text;
pub(crate) mod ticker;
pub mod units;

pub(crate) use named::named;
