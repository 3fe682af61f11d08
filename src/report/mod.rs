//! One report model, and a file per output format.

mod document;
mod plot;

pub use document::*;
pub use plot::*;
