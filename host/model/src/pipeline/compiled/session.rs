//! One stay in compiled code: the state that it works on, and the functions that it calls.

use std::ptr::{null, null_mut};

use super::Entry;
use super::memory::{CodeMemory, ENTRANCE};
use crate::attribute::{ContextTree, ContextWork, Departure, Frame, Landing, RecentCall, Scope, Work};
use crate::pipeline::blocks::{Runnable, Step};
use crate::pipeline::execute::Executor;
use crate::pipeline::filter::Filter;
use crate::pipeline::stages::Stages;
use crate::stream::{Counting, Recorded};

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
    /// The execution that has made such a return, or null.
    pub returned: *const u64,
    /// The first block's counter that is now in use, which depends on whether counting is on.
    pub counter: *mut u64,
    /// Where the current thread's next frame goes. The length of its vector of frames is out of date meanwhile.
    pub next_frame: *mut Frame,
    /// The end of that vector's room. It is null if the thread has no frame, since a call looks at the last one.
    pub end_of_frames: *mut Frame,
    /// A return looks at the last two frames, so `next_frame` must be at least this.
    pub third_frame: *mut Frame,
    /// While counting is off, the stride is zero, and all work goes to `uncounted`.
    pub first_context: *mut ContextWork,
    pub context_stride: usize,
    pub recent_calls: *const RecentCall,
    pub stages: *mut Stages,
    pub steps: *mut Step,
    pub executor: &'a mut Executor<'e>,
    /// These five are in registers meanwhile.
    pub next: *const u64,
    pub now: u64,
    pub work: Work,
    pub filter: *mut Filter,
    pub tagged_lasts: *const u64,
    uncounted: ContextWork,
}

/// Each entry must have been compiled into the memory, for the executions that lead to it.
pub(super) struct Code<'a> {
    pub memory: &'a CodeMemory,
    pub links: &'a [Entry],
    /// That of the first execution.
    pub entry: Entry,
}

#[inline(always)]
pub(super) fn run(
    Code { memory, links, entry }: Code<'_>,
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
    let words = recorded.words.as_ptr();
    let mut session = Session {
        scope: Scope::STUB,
        departure: Departure::UNKNOWN,
        end: words.wrapping_add(end),
        links: links.as_ptr(),
        link_count: links.len(),
        stop_at_return: recorded.stop_at_return,
        returned: null(),
        counter: null_mut(),
        next_frame: null_mut(),
        end_of_frames: null_mut(),
        third_frame: null_mut(),
        first_context: null_mut(),
        context_stride: 0,
        recent_calls: executor.stages.calls.tree.recent_calls(),
        stages: null_mut(),
        next: words.wrapping_add(recorded.next),
        now: filter.times.now,
        work,
        filter,
        tagged_lasts: executor.details.tagged_lasts.as_ptr(),
        steps: runnable.steps.as_mut_ptr(),
        executor,
        uncounted: ContextWork::default(),
    };
    session.take_thread();
    // SAFETY: The emitter has put a function of this type there. It reads only executions that start before `end`, and those
    // end within the words. It uses only the steps and the counters of blocks that were defined, and none is ever removed. Its
    // indexes into the filter are masked, or are too narrow to leave their tables. It pushes frames only into the room
    // that they have, and takes contexts only from the thread and from the tree's own recent calls.
    unsafe {
        let entrance = std::ptr::with_exposed_provenance::<u8>((memory.start() + ENTRANCE) as usize);
        std::mem::transmute::<*const u8, extern "C" fn(&mut Session<'_, '_>, Entry)>(entrance)(&mut session, entry);
    }
    session.give_thread_back();
    let Session { returned, next, now, work, .. } = session;
    let position = |execution: *const u64| (execution.addr() - words.addr()) / size_of::<u64>();
    let taken = position(next) - std::mem::replace(&mut recorded.next, position(next));
    (recorded.next_block, recorded.returned) = (None, (!returned.is_null()).then(|| position(returned)));
    filter.times.now = now;
    executor.stages.excerpts.pass(taken);
    work
}

/// Only compiled code calls these, and only while [`run`] has lent it the filter, the steps and the counters.
impl Session<'_, '_> {
    /// Fetches a line of code that the filter lacks. Takes the time, and returns one that no frame has yet.
    pub extern "C" fn fetch(&mut self, line: u32, now: u64) -> u64 {
        // SAFETY: Compiled code keeps nothing of the filter across a call.
        let filter = unsafe { &mut *self.filter };
        filter.times.now = now;
        self.executor.fetch(filter, self.executor.details.lines[line as usize]);
        filter.times.now + 1
    }

    /// This and the next three take the arguments of the routines in [`calls`](super::calls).
    pub extern "C" fn enter_at_start(&mut self, scope: Scope, _: Departure, work: Work) {
        self.follow(|executor| executor.enter_scope(scope, Landing::Start, work));
    }

    pub extern "C" fn enter_in_middle(&mut self, scope: Scope, _: Departure, work: Work) {
        self.follow(|executor| executor.enter_scope(scope, Landing::Middle, work));
    }

    pub extern "C" fn call(&mut self, stack_pointer: u64, departure: Departure, mut work: Work) {
        self.follow(|executor| {
            executor.call(departure, stack_pointer, &mut work);
            executor.stages.add_partial_work(work);
        });
    }

    pub extern "C" fn return_from(&mut self, stack_pointer: u64, _: Departure, work: Work) {
        self.follow(|executor| executor.return_from(stack_pointer, work));
    }

    pub extern "C" fn forward(&mut self, _: u64, _: Departure, work: Work) {
        self.follow(|executor| executor.forward(work));
    }

    /// Changes the call stack by the general rules.
    #[inline(always)]
    fn follow(&mut self, change: impl FnOnce(&mut Executor<'_>)) {
        self.give_thread_back();
        change(self.executor);
        self.take_thread();
    }

    /// Sets all the fields that a change of the call stack can change.
    #[inline(always)]
    fn take_thread(&mut self) {
        let Executor { stages, details, .. } = self.executor;
        (self.scope, self.departure) = (stages.calls.scope(), stages.calls.departure());
        self.counter = details.runs.as_mut_ptr().cast::<u64>().wrapping_add(stages.counting() as usize);
        let frames = stages.calls.frames_mut();
        let first = frames.as_mut_ptr();
        (self.next_frame, self.third_frame) = (first.wrapping_add(frames.len()), first.wrapping_add(2));
        self.end_of_frames = if frames.is_empty() { null_mut() } else { first.wrapping_add(frames.capacity()) };
        (self.first_context, self.context_stride) = match stages.counting() {
            Counting::On => (stages.calls.tree.first_work(), ContextTree::STRIDE),
            Counting::Off => (&raw mut self.uncounted, 0),
        };
        self.stages = &raw mut **stages;
    }

    #[inline(always)]
    fn give_thread_back(&mut self) {
        let calls = &mut self.executor.stages.calls;
        calls.resume(self.scope, self.departure);
        let frames = calls.frames_mut();
        // SAFETY: Compiled code has written every frame before the next one, and has stayed within their room.
        unsafe { frames.set_len(self.next_frame.offset_from_unsigned(frames.as_ptr())) };
    }
}
