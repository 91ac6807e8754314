//! One stay in compiled code: the state that it works on, and the functions that it calls.

use super::Entry;
use super::memory::{CodeMemory, ENTRANCE};
use crate::attribute::{Departure, Landing, Scope, Work};
use crate::pipeline::blocks::{Runnable, Step};
use crate::pipeline::execute::Executor;
use crate::pipeline::filter::Filter;
use crate::stream::Recorded;

/// Compiled code reads and writes the public fields by their offsets.
#[repr(C)]
pub(super) struct Session<'a, 'e> {
    /// These two are copies of the current thread's.
    pub scope: Scope,
    pub departure: Departure,
    /// No execution that starts here or later is run.
    pub end: *const u64,
    pub links: *const Entry,
    pub link_count: usize,
    pub stop_at_return: u64,
    /// The first block's counter that is now in use, which depends on whether counting is on.
    pub counter: *mut u64,
    /// These five are in registers meanwhile.
    pub next: *const u64,
    pub now: u64,
    pub work: Work,
    pub filter: *mut Filter,
    pub tagged_lasts: *const u64,
    steps: *mut Step,
    runs: *mut [u64; 2],
    executor: &'a mut Executor<'e>,
}

/// Every entry of `links` must have been compiled into `memory` for these blocks.
#[inline(always)]
pub(super) fn run(
    memory: &CodeMemory,
    links: &[Entry],
    recorded: &mut Recorded<'_>,
    work: Work,
    runnable: &mut Runnable,
    filter: &mut Filter,
    executor: &mut Executor<'_>,
) -> Work {
    let whole_executions = recorded.words.len().saturating_sub(Recorded::MOST_WORDS);
    let before_excerpt = recorded.next.saturating_add(executor.stages.excerpts.words_to_pass());
    let end = recorded.end.min(whole_executions).min(before_excerpt);
    if recorded.next >= end {
        return work;
    }
    let (words, runs) = (recorded.words.as_ptr(), runnable.runs.as_mut_ptr());
    let mut session = Session {
        scope: executor.stages.calls.scope(),
        departure: executor.stages.calls.departure(),
        end: words.wrapping_add(end),
        links: links.as_ptr(),
        link_count: links.len(),
        stop_at_return: recorded.stop_at_return,
        counter: runs.cast::<u64>().wrapping_add(executor.stages.counting() as usize),
        next: words.wrapping_add(recorded.next),
        now: filter.times.now,
        work,
        filter,
        tagged_lasts: executor.details.tagged_lasts.as_ptr(),
        steps: runnable.steps.as_mut_ptr(),
        runs,
        executor,
    };
    // SAFETY: The emitter has put a function of this type there. It reads only executions that start before `end`, and those
    // end within the words. It uses only the steps and the counters of blocks that were defined, and none is ever removed. Its
    // indexes into the filter are masked, or are too narrow to leave their tables.
    unsafe {
        let entrance = std::ptr::with_exposed_provenance::<u8>((memory.start() + ENTRANCE) as usize);
        std::mem::transmute::<*const u8, extern "C" fn(&mut Session<'_, '_>)>(entrance)(&mut session);
    }
    let Session { departure, next, now, work, .. } = session;
    let taken = (next.addr() - words.addr()) / size_of::<u64>() - recorded.next;
    recorded.next += taken;
    filter.times.now = now;
    executor.stages.calls.depart(departure);
    executor.stages.excerpts.pass(taken);
    work
}

/// Only compiled code calls these, and only while [`run`] has lent it the filter, the steps and the counters.
impl Session<'_, '_> {
    /// Runs a step that the filter hasn't settled. Takes the time, and returns the new time.
    pub extern "C" fn run_step(&mut self, number: u32, base: u64, now: u64, block: u32) -> u64 {
        // SAFETY: The step and its block were defined, and compiled code keeps nothing of these three across a call.
        let (filter, step, [runs, _]) =
            unsafe { (&mut *self.filter, &mut *self.steps.add(number as usize), *self.runs.add(block as usize)) };
        filter.times.now = now;
        self.executor.run_step(filter, step, base, runs)
    }

    /// Fetches a line of code that the filter lacks. Takes the time, and returns one that no frame has yet.
    pub extern "C" fn fetch(&mut self, line: u32, now: u64) -> u64 {
        // SAFETY: Compiled code keeps nothing of the filter across a call.
        let filter = unsafe { &mut *self.filter };
        filter.times.now = now;
        self.executor.fetch(filter, self.executor.details.lines[line as usize]);
        filter.times.now + 1
    }

    /// This and the next two take their usual case without calling anything, and so need to save no registers.
    pub extern "C" fn enter_at_start(&mut self, scope: Scope, work: Work) {
        let stages = &mut *self.executor.stages;
        match stages.calls.recent_callee(self.departure, scope) {
            Some(callee) if !stages.counts_only_in_focus => {
                stages.add_work(work);
                stages.calls.enter_callee(callee, scope);
                stages.calls.tree.count_call(callee, stages.counting());
                self.scope = scope;
            }
            _ => self.enter_by_general_rules(scope, work),
        }
    }

    /// Returns the work that is still to be added.
    pub extern "C" fn call(&mut self, stack_pointer: u64, departure: Departure, work: Work) -> Work {
        let calls = &mut self.executor.stages.calls;
        if !calls.is_usual_call(stack_pointer) {
            return self.call_by_general_rules(stack_pointer, departure, work);
        }
        calls.start_call(departure, stack_pointer);
        (self.scope, self.departure) = (calls.scope(), departure);
        work
    }

    pub extern "C" fn return_from(&mut self, stack_pointer: u64, work: Work) {
        let stages = &mut *self.executor.stages;
        if !stages.calls.is_usual_return(stack_pointer) || stages.counts_only_in_focus {
            return self.return_by_general_rules(stack_pointer, work);
        }
        stages.add_work(work);
        stages.calls.end_last_call();
        self.scope = stages.calls.scope();
    }

    #[inline(never)]
    extern "C" fn enter_by_general_rules(&mut self, scope: Scope, work: Work) {
        self.follow(|executor| executor.enter_scope(scope, Landing::Start, work));
    }

    #[inline(never)]
    extern "C" fn call_by_general_rules(&mut self, stack_pointer: u64, departure: Departure, mut work: Work) -> Work {
        self.follow(|executor| executor.call(departure, stack_pointer, &mut work));
        work
    }

    #[inline(never)]
    extern "C" fn return_by_general_rules(&mut self, stack_pointer: u64, work: Work) {
        self.follow(|executor| executor.return_from(stack_pointer, work));
    }

    pub extern "C" fn enter_in_middle(&mut self, scope: Scope, work: Work) {
        self.follow(|executor| executor.enter_scope(scope, Landing::Middle, work));
    }

    pub extern "C" fn forward(&mut self, work: Work) {
        self.follow(|executor| executor.forward(work));
    }

    /// Keeps the copies up to date through a change of the call stack.
    #[inline(always)]
    fn follow(&mut self, change: impl FnOnce(&mut Executor<'_>)) {
        self.executor.stages.calls.depart(self.departure);
        change(self.executor);
        let stages = &*self.executor.stages;
        (self.scope, self.departure) = (stages.calls.scope(), stages.calls.departure());
        self.counter = self.runs.cast::<u64>().wrapping_add(stages.counting() as usize);
    }
}
