//! The runner's events, picked out of a container's output.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;

use super::disk::TICK;
use crate::backend::{Chunk, Output};
use crate::measure::kinds::splitter::Splitter;
use crate::runner::tail::Tail;
use crate::runner::wire::{self, Event};

/// An event's length, apart from the step's output. Most is room for its pipelines' statuses.
const EVENT_FRAME: usize = 8192;

#[derive(Debug, PartialEq)]
pub(super) enum Heard {
    /// With the time of its arrival.
    Event(Event, Instant),
    Nothing,
    Closed,
}

pub(super) struct Listener {
    output: Box<dyn Output>,
    splitter: Splitter,
    events: VecDeque<Heard>,
    /// What the runtime printed, or the runner as it failed.
    remarks: Tail,
}

impl Listener {
    pub fn new(output: Box<dyn Output>, tail: usize) -> Self {
        let longest_line = tail.saturating_mul(2).saturating_add(EVENT_FRAME);
        let (splitter, remarks) = (Splitter::new(longest_line), Tail::new(tail));
        Self { output, splitter, events: VecDeque::new(), remarks }
    }

    /// Waits for a tick at most.
    pub fn next(&mut self) -> Result<Heard> {
        if self.events.is_empty() {
            match self.output.next(TICK)? {
                Chunk::Stdout(bytes, at) => self.split(&bytes, at),
                Chunk::Stderr(bytes) => self.remarks.push(&bytes),
                Chunk::Quiet => {}
                Chunk::End => return Ok(Heard::Closed),
            }
        }
        Ok(self.events.pop_front().unwrap_or(Heard::Nothing))
    }

    pub fn remarks(&self) -> String {
        String::from_utf8_lossy(self.remarks.bytes()).into_owned()
    }

    fn split(&mut self, bytes: &[u8], at: Instant) {
        for line in self.splitter.push(bytes) {
            match str::from_utf8(line.bytes()).ok().and_then(wire::decode) {
                Some(event) => self.events.push_back(Heard::Event(event, at)),
                None => self.remarks.push(line.bytes()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::runner::wire::Done;

    impl Output for std::vec::IntoIter<Chunk> {
        fn next(&mut self, _: Duration) -> Result<Chunk> {
            Ok(Iterator::next(self).unwrap_or(Chunk::End))
        }
    }

    fn hear(text: &str, size: usize) -> (Vec<Event>, String) {
        let chunk = |bytes: &[u8]| Chunk::Stdout(bytes.to_vec().into(), Instant::now());
        let chunks: Vec<_> = text.as_bytes().chunks(size).map(chunk).collect();
        let (mut listener, mut events) = (Listener::new(Box::new(chunks.into_iter()), 64), vec![]);
        loop {
            match listener.next().unwrap() {
                Heard::Event(event, _) => events.push(event),
                Heard::Nothing => {}
                Heard::Closed => return (events, listener.remarks()),
            }
        }
    }

    #[test]
    fn a_runtimes_own_lines_are_kept_apart_and_a_cut_marker_is_no_marker() {
        assert_eq!(hear("warning\nReady \nEnd", 4), (vec![Event::Ready], "warning\n".into()));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(17),
            ..ProptestConfig::with_cases(64)
        })]

        #[test]
        fn events_arrive_whole_however_the_stream_is_cut(
            output in prop::collection::vec(any::<u8>(), 0..=64),
            exit_code: Option<i32>,
            nanos: u64,
            size in 1..300_usize,
        ) {
            let elapsed = Duration::from_nanos(nanos);
            let done = Done { exit_code, elapsed, output, ..Done::default() };
            let events = vec![Event::Begin, Event::Done(done), Event::End];
            let text: String = events.iter().map(wire::encode).collect();
            prop_assert_eq!(hear(&text, size), (events, String::new()));
        }
    }
}
