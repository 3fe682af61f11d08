//! `bench compare`.
