//! What every other module may use, and what knows nothing of sandboxes.

pub(crate) mod caller;
pub mod clock;
pub mod interrupt;
pub(crate) mod links;
mod named;
pub(crate) mod parallel;
pub mod random;
mod suspension;
pub(crate) mod temporary;
pub mod text;
pub mod units;

pub use crate::hot::order;
pub(crate) use named::named;
