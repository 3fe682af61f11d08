//! `bench protocol`.
