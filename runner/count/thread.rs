//! One traced thread, and the operations that its calls, faults and execs count as.

use std::cell::RefCell;
use std::collections::HashSet;
use std::mem;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::classify::Class;
use super::stop::{CLONE_VFORK, CLONE_VM, Registers};
use super::tally::Tally;
use crate::operation::{FileOperation, Operation};
use crate::sys::ptrace::Tracee;
use crate::wire::Cause;

/// Computing for this long between two calls is a pause. Under systrap, a call after such a stretch
/// costs as much as one after a stretch of ten times the length.
const PAUSE: Duration = Duration::from_micros(20);
const ERRORS: Range<i64> = -4095..0;

pub struct Thread {
    pub program: Rc<str>,
    /// The one that it is in.
    pub call: Option<Call>,
    /// When a call of its own last started or ended.
    pub last_call: Instant,
    /// Of its next call, where the registers will not have it.
    pub first_argument: Option<u64>,
    /// The instructions in its address space that have made a call.
    call_sites: Rc<RefCell<HashSet<u64>>>,
    /// Until the first call from outside this code, the program is still being loaded.
    loader: Option<Range<u64>>,
    /// How many have been counted.
    faults: u64,
    /// At the end of its last call.
    cpu_time: Option<Duration>,
}

/// One that has begun.
pub struct Call {
    pub name: Option<&'static str>,
    pub start: Option<Registers>,
    /// `None` for one that is not counted.
    pub class: Option<Class>,
    /// The result by which it would say that its time limit ran out.
    pub timeout_result: Option<i64>,
}

impl Thread {
    pub fn new(program: Rc<str>) -> Self {
        let call_sites = Rc::default();
        Self {
            program,
            call: None,
            last_call: Instant::now(),
            first_argument: None,
            call_sites,
            loader: None,
            faults: 0,
            cpu_time: None,
        }
    }

    /// The thread that this one has just started, and the operation that started it.
    pub fn child(&self, tracee: Tracee, usual_flags: u64) -> (Self, Operation) {
        let flags = self.clone_flags(tracee).unwrap_or(usual_flags);
        let mut child = Self::new(self.program.clone());
        if flags & CLONE_VM == 0 {
            child.call_sites = Rc::new(RefCell::clone(&self.call_sites));
            return (child, Operation::Fork);
        }
        child.call_sites = self.call_sites.clone();
        let operation = if flags & CLONE_VFORK == 0 { Operation::Thread } else { Operation::Vfork };
        (child, operation)
    }

    fn clone_flags(&self, tracee: Tracee) -> Option<u64> {
        let call = self.call.as_ref()?;
        let first_argument = call.start?.args[0];
        match call.name? {
            "vfork" => Some(CLONE_VM | CLONE_VFORK),
            "clone" => Some(first_argument),
            "clone3" => tracee.read_word(first_argument),
            _ => None,
        }
    }

    /// Loading a program's libraries is part of starting it, whichever calls that takes.
    fn cause(&self, otherwise: Cause) -> Cause {
        if self.loader.is_some() { Cause::Processes } else { otherwise }
    }

    /// What a call costs for where and when it is made.
    pub fn count_start(
        &mut self,
        tracee: Tracee,
        instruction: u64,
        cause: Cause,
        tally: &mut Tally,
    ) {
        if self.loader.as_ref().is_some_and(|code| !code.contains(&instruction)) {
            self.count_faults(tracee, tally);
            self.loader = None;
        }
        let work = tally.of(&self.program);
        if self.call_sites.borrow_mut().insert(instruction) {
            work.add(Cause::Processes, Operation::FirstUse, 1);
        }
        if let Some(before) = self.cpu_time
            && tracee.cpu_time().is_some_and(|now| now > before + PAUSE)
        {
            work.add(self.cause(cause), Operation::Pause, 1);
        }
    }

    /// What a call costs for what it has done.
    pub fn count_end(&mut self, tracee: Tracee, class: &Class, result: i64, tally: &mut Tally) {
        let work = tally.of(&self.program);
        let cause = self.cause(class.cause);
        let failed = ERRORS.contains(&result);
        work.add(cause, if failed { class.on_failure } else { class.operation }, 1);
        if let Some(walk) = class.walk {
            work.add(cause, Operation::File(FileOperation::PathPart, walk.place), walk.parts);
        }
        let mut bytes = 0;
        if let Some(per_byte) = class.per_byte.filter(|_| !failed) {
            bytes = result.unsigned_abs();
            work.add(cause, per_byte, bytes);
        }
        match cause {
            Cause::Processes => {}
            Cause::FileData => work.add_amount(cause, bytes),
            _ => work.add_amount(cause, 1),
        }
        self.cpu_time = tracee.cpu_time();
    }

    /// In place of `count_end`, for a call that only waited for its time limit.
    pub fn count_timer(&mut self, tracee: Tracee, tally: &mut Tally) {
        let work = tally.of(&self.program);
        work.add(Cause::Timers, Operation::Timer, 1);
        work.add_amount(Cause::Timers, 1);
        self.cpu_time = tracee.cpu_time();
    }

    /// Those since it was last called.
    pub fn count_faults(&mut self, tracee: Tracee, tally: &mut Tally) {
        let Some(total) = tracee.faults() else { return };
        let new = total.saturating_sub(mem::replace(&mut self.faults, total));
        let work = tally.of(&self.program);
        work.add(self.cause(Cause::Memory), Operation::Fault, new);
        if self.loader.is_none() {
            work.add_amount(Cause::Memory, new);
        }
    }

    pub fn count_exec(&mut self, tracee: Tracee, tally: &mut Tally) {
        self.count_faults(tracee, tally);
        let mapped = tracee.mapped().unwrap_or_default();
        self.program = tracee.program().unwrap_or_default().into();
        self.call_sites = Rc::default();
        self.loader = mapped.loader;
        let work = tally.of(&self.program);
        work.add(Cause::Processes, Operation::Exec, 1);
        work.add(Cause::Processes, Operation::MapFile, mapped.files);
    }
}
