//! The kind `growth`, whose commands are steps.

pub use super::steps::growth::take;
