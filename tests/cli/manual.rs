//! `bench manual`.
