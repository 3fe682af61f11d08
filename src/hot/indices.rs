//! Indices from a stream of random words. They are pinned: orders and intervals must never change.

const WORDS: usize = 64;
type Refill = Box<dyn FnMut(&mut [u32; WORDS]) + Send>;

pub struct Indices {
    refill: Refill,
    words: [u32; WORDS],
    used: usize,
}

impl Indices {
    pub fn new(refill: Refill) -> Self {
        Self { refill, words: [0; WORDS], used: WORDS }
    }

    /// An index below `len`, by multiply and shift of one 64-bit draw.
    #[inline]
    pub fn below(&mut self, len: usize) -> usize {
        if self.used >= WORDS - 1 {
            (self.refill)(&mut self.words);
            self.used = 0;
        }
        let draw = u64::from(self.words[self.used]) | u64::from(self.words[self.used + 1]) << 32;
        self.used += 2;
        usize::try_from((u128::from(draw) * len as u128) >> 64).expect("below `len`")
    }
}
