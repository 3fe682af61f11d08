//! `bench run`.
