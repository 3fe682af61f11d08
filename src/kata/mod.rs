//! kata
