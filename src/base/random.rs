//! The one source of randomness. It is pinned: orders and intervals must never change.

use rand_chacha::ChaCha8Core;
use rand_chacha::rand_core::SeedableRng;
use rand_chacha::rand_core::block::Generator;

use crate::hot::indices::Indices;

pub struct Random(pub(crate) Indices);

impl Random {
    /// ChaCha8 whose seed bytes are `seed`, little-endian, then zeros.
    pub fn new(seed: u64) -> Self {
        let mut bytes = [0; 32];
        bytes[..8].copy_from_slice(&seed.to_le_bytes());
        let mut chacha = ChaCha8Core::from_seed(bytes);
        Self(Indices::new(Box::new(move |words| chacha.generate(words))))
    }

    pub fn below(&mut self, len: usize) -> usize {
        self.0.below(len)
    }

    /// Fisher–Yates, written out because `rand` does not promise a stable shuffle.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// Unpredictable bits for a name that must not meet another.
pub fn unique() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(std::process::id())
}
