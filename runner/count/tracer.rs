//! What the tracer does at each stop of a thread.

use std::collections::HashMap;
use std::time::Instant;
use std::{io, mem};

use super::call_names::CallNames;
use super::classify::Classifier;
use super::stop::{NO_RESULT_YET, Registers, Stop};
use super::tally::Tally;
use super::thread::{Call, Thread};
use super::{Mode, first_argument, timer};
use crate::events;
use crate::operation::Operation;
use crate::sys::ptrace::Tracee;
use crate::wire::{Cause, Event};

/// The program that the runner's own work, such as an agent's edits, is put down to.
const RUNNER: &str = "(bench)";

pub struct Tracer {
    mode: Mode,
    runner: Tracee,
    /// The runner is between the two marks of an event, where its calls are no part of the work.
    is_sending: bool,
    /// Whether this kernel sets `NO_RESULT_YET`. The first call shows it.
    presets_results: Option<bool>,
    /// When a call of any thread last started or ended.
    last_call: Instant,
    names: CallNames,
    classifier: Classifier,
    threads: HashMap<Tracee, Thread>,
    /// New threads that stopped before their parents reported them. They wait until then.
    unclaimed: HashMap<Tracee, Stop>,
    tally: Tally,
}

impl Tracer {
    pub fn new(mode: Mode, runner: Tracee, workdir: &str) -> Self {
        Self {
            mode,
            runner,
            is_sending: false,
            presets_results: None,
            last_call: Instant::now(),
            names: CallNames::of_this_machine(),
            classifier: Classifier::new(workdir),
            threads: HashMap::from([(runner, Thread::new(RUNNER.into()))]),
            unclaimed: HashMap::new(),
            tally: Tally::default(),
        }
    }

    pub fn handle(&mut self, tracee: Tracee, stop: Stop) -> io::Result<()> {
        let id = if let Stop::Executed(former) = stop { former } else { tracee };
        let Some(mut thread) = self.threads.remove(&id) else {
            match stop {
                Stop::Gone { .. } => drop(self.unclaimed.remove(&tracee)),
                Stop::Other => drop(self.unclaimed.insert(tracee, stop)),
                _ => tracee.resume(&stop),
            }
            return Ok(());
        };
        match stop {
            Stop::Gone { .. } => return Ok(()),
            Stop::Call => {
                match thread.call.take() {
                    None => self.call_starts(tracee, &mut thread, tracee.registers())?,
                    Some(call) => self.call_ends(tracee, &mut thread, &call)?,
                }
                self.last_call = Instant::now();
                thread.last_call = self.last_call;
            }
            Stop::Filtered(bits) => thread.first_argument = Some(first_argument::restore(bits)),
            Stop::Started { child, usual_flags } => {
                self.started(tracee, &thread, child, usual_flags)
            }
            Stop::Executed(_) if self.counts() => thread.count_exec(tracee, &mut self.tally),
            Stop::Exiting if self.counts() => thread.count_faults(tracee, &mut self.tally),
            _ => {}
        }
        self.threads.insert(tracee, thread);
        tracee.resume(&stop);
        Ok(())
    }

    fn counts(&self) -> bool {
        self.mode != Mode::Results
    }

    fn call_starts(
        &mut self,
        tracee: Tracee,
        thread: &mut Thread,
        mut start: Option<Registers>,
    ) -> io::Result<()> {
        if let Some((start, argument)) = start.as_mut().zip(thread.first_argument.take()) {
            start.args[0] = argument;
        }
        let mut call = Call { name: None, start, class: None, timeout_result: None };
        let Some(start) = start else {
            thread.call = Some(call);
            return Ok(());
        };
        call.name = self.names.get(start.number);

        let is_preset = start.result == NO_RESULT_YET;
        let presets_results = *self.presets_results.get_or_insert(is_preset);
        if presets_results && !is_preset {
            // Of a call that seccomp refuses, gVisor shows only the end.
            self.record_result(tracee, &call, start.result);
            return Ok(());
        }

        if tracee == self.runner && call.name == Some(events::MARK) {
            self.is_sending = !self.is_sending;
            if self.is_sending {
                self.report(thread)?;
            }
        } else if self.counts() && !(tracee == self.runner && self.is_sending) {
            let name = call.name.unwrap_or("");
            let class = self.classifier.classify(tracee, name, start.args);
            thread.count_start(tracee, start.instruction, class.cause, &mut self.tally);
            call.class = Some(class);
            // The runner's own time-outs only make it look at a step again.
            if tracee != self.runner || self.mode == Mode::Probes {
                call.timeout_result = timer::result_if_it_runs_out(tracee, name, start.args);
            }
        }
        thread.call = Some(call);
        Ok(())
    }

    fn call_ends(&mut self, tracee: Tracee, thread: &mut Thread, call: &Call) -> io::Result<()> {
        // Under gVisor each request costs as much as the call did.
        if !self.counts() && call.name.is_some_and(|name| self.tally.has_worked(name)) {
            return Ok(());
        }
        let end = tracee.registers();
        if let Some(end) = end {
            self.record_result(tracee, call, end.result);
            let is_another_call = call.start.is_some_and(|start| start.number != end.number);
            if end.result == NO_RESULT_YET && is_another_call {
                // What looked like a start was the end of a call that seccomp refused with ENOSYS.
                return self.call_starts(tracee, thread, Some(end));
            }
        }
        let Some(class) = &call.class else { return Ok(()) };
        let result = end.map_or(0, |end| end.result);
        if call.timeout_result == Some(result) && self.all_waited_for(thread) {
            thread.count_timer(tracee, &mut self.tally);
        } else {
            thread.count_end(tracee, class, result, &mut self.tally);
        }
        Ok(())
    }

    fn record_result(&mut self, tracee: Tracee, call: &Call, result: i64) {
        // `rt_sigreturn` gives back the result of whatever the signal interrupted.
        if let Some(name) = call.name
            && name != "rt_sigreturn"
            && tracee != self.runner
        {
            self.tally.add_result(name, result);
        }
    }

    /// Whether every other thread has been in one call for the second half of this one's sleep. A
    /// timer that is late while others work, as a language's runtime has them, delays nothing. The
    /// first half does not count, since a parent may begin to wait after its child began to sleep.
    fn all_waited_for(&self, sleeper: &Thread) -> bool {
        let halfway = sleeper.last_call + sleeper.last_call.elapsed() / 2;
        self.last_call <= halfway && self.threads.values().all(|thread| thread.call.is_some())
    }

    fn started(&mut self, tracee: Tracee, parent: &Thread, child: Tracee, usual_flags: u64) {
        let (thread, operation) = parent.child(tracee, usual_flags);
        if self.counts() {
            let work = self.tally.of(&parent.program);
            if tracee == self.runner && self.mode != Mode::Probes {
                // A step's time begins here, after the runner has prepared it.
                mem::take(work);
            }
            work.add(Cause::Processes, operation, 1);
            work.add_amount(Cause::Processes, 1);
            if operation == Operation::Fork {
                work.add(Cause::Processes, Operation::Inherit, tracee.mappings().unwrap_or(0));
            }
        }
        self.threads.insert(child, thread);
        if let Some(stop) = self.unclaimed.remove(&child) {
            child.resume(&stop);
        }
    }

    fn report(&mut self, runner: &mut Thread) -> io::Result<()> {
        if self.counts() {
            runner.count_faults(self.runner, &mut self.tally);
            for (tracee, thread) in &mut self.threads {
                thread.count_faults(*tracee, &mut self.tally);
            }
        }
        if self.mode == Mode::SeparateSteps {
            self.classifier.forget_paths();
        }
        events::send(&Event::Counts(mem::take(&mut self.tally).into_counts()))
    }
}
