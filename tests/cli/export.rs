//! `bench export`.
