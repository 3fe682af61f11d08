//! `bench analyze`.
