//! Follows each thread's call stack, to know the context of what it does.
//!
//! A return is matched with its call by the stack pointer. A jump to another function is a tail call, unless it lands
//! in the middle of a function that is on the stack, as `longjmp` and exceptions do. A return that matches no call of
//! the current stack switches to another, as coroutines do.

use rustc_hash::FxHashMap;

use super::contexts::{Callers, ContextId, ContextTree, Departure};
use crate::stream::{Flow, Location, LocationId};

/// A frame with one of these in place of a stack pointer starts another stack, which may lie anywhere in memory.
const HANDLER_STACK: u64 = u64::MAX;
const COROUTINE_STACK: u64 = u64::MAX - 1;
/// This stands for the stack pointer of a tail call at the bottom of a stack.
const BOTTOM: u64 = u64::MAX - 2;
/// A thread with more stacks than this switches them in a way that isn't understood, and starts afresh.
const MOST_STACKS: usize = 1024;
/// The stacks of coroutines that have been abandoned are dropped, with all the others, when there are this many.
const MOST_SUSPENDED: usize = 1 << 20;

/// The function of a block, and whether the block is in focus. It is one word, because it is compared for every block.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Scope(u32);

impl Scope {
    /// That of a block which belongs to no function, and changes nothing. No thread is ever in it.
    pub const STUB: Self = Self(!1);
    /// That of a thread which has made a call, and has not reached the function yet.
    pub const CALLING: Self = Self(!3);
    const NOWHERE: Self = Self(!5);

    pub fn new(function: LocationId, is_in_focus: bool) -> Self {
        Self(function.0 << 1 | u32::from(is_in_focus))
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    fn function(self) -> LocationId {
        LocationId(self.0 >> 1)
    }

    pub fn is_in_focus(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Where in its function a block lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Landing {
    Start,
    Middle,
}

/// What a thread goes back to when a call ends. A tail call has the stack pointer of the frame below it.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    pub stack_pointer: u64,
    pub context: ContextId,
    pub scope: Scope,
}

#[derive(Clone)]
struct Thread {
    /// Outermost first.
    frames: Vec<Frame>,
    context: ContextId,
    scope: Scope,
    /// The last call, or the last jump that may have left its function.
    departure: Departure,
    /// The context that it has without any frames.
    base: ContextId,
}

impl Thread {
    fn new(base: ContextId) -> Self {
        Self { frames: Vec::new(), context: base, scope: Scope::NOWHERE, departure: Departure::UNKNOWN, base }
    }

    #[inline(always)]
    fn push(&mut self, stack_pointer: u64) {
        self.frames.push(Frame { stack_pointer, context: self.context, scope: self.scope });
    }

    /// Goes back to the frame at this position.
    fn unwind_to(&mut self, position: usize) {
        Frame { context: self.context, scope: self.scope, .. } = self.frames[position];
        self.frames.truncate(position);
    }

    /// Ends the call that was made with this stack pointer, and its tail calls. Returns false if it isn't the last call.
    #[inline(always)]
    fn pop(&mut self, stack_pointer: u64) -> bool {
        let depth = self.frames.len();
        while let Some(frame) = self.frames.pop_if(|frame| frame.stack_pointer == stack_pointer) {
            (self.context, self.scope) = (frame.context, frame.scope);
        }
        self.frames.len() < depth
    }

    fn start_stack(&mut self, kind: u64) {
        let stacks = || self.frames.iter().filter(|frame| frame.stack_pointer > BOTTOM).count();
        if self.frames.len().is_multiple_of(64) && stacks() > MOST_STACKS {
            *self = Self::new(self.base);
        }
        self.push(kind);
    }
}

pub(crate) struct CallStacks {
    current: Thread,
    current_number: u64,
    waiting: FxHashMap<u64, Thread>,
    /// The frames of the coroutines that aren't running, by the stack pointer of their last call.
    suspended: FxHashMap<u64, Vec<Frame>>,
    pub tree: ContextTree,
}

impl CallStacks {
    /// Compiled code reads and writes the current context here.
    pub const OFFSET_OF_CONTEXT: usize = std::mem::offset_of!(Self, current.context);

    pub fn new() -> Self {
        let (waiting, suspended) = Default::default();
        Self { current: Thread::new(ContextId(0)), current_number: 0, waiting, suspended, tree: ContextTree::new() }
    }

    #[inline(always)]
    pub fn context(&self) -> ContextId {
        self.current.context
    }

    /// A block with any other scope must be [entered](Self::enter).
    #[inline(always)]
    pub fn scope(&self) -> Scope {
        self.current.scope
    }

    /// The calls that lead to the function that the current thread has just called, or jumped to.
    pub fn callers_of_next(&self) -> Callers {
        self.tree.callers_of_callee(self.current.context, self.current.departure)
    }

    pub fn chain(&self) -> impl Iterator<Item = LocationId> {
        self.tree.chain(self.current.context, self.current.departure)
    }

    /// Whether the current thread runs code that is in focus, or that was called from such code.
    pub fn is_in_focus(&self) -> bool {
        let Thread { context, scope, departure, .. } = self.current;
        self.tree.is_in_focus(context) || scope.is_in_focus() || (scope == Scope::CALLING && departure.is_in_focus())
    }

    /// Goes on in a block with another scope, which is not that of a stub. Returns whether that starts a call.
    #[inline(always)]
    pub fn enter(&mut self, scope: Scope, landing: Landing) -> bool {
        let thread = &mut self.current;
        let is_call = if thread.scope == Scope::CALLING {
            thread.context = self.tree.callee(thread.context, thread.departure, scope.function());
            true
        } else {
            thread.scope.function() != scope.function() && self.jump(scope.function(), landing)
        };
        self.current.scope = scope;
        is_call
    }

    #[inline(never)]
    fn jump(&mut self, function: LocationId, landing: Landing) -> bool {
        let thread = &mut self.current;
        let departure = std::mem::replace(&mut thread.departure, Departure::UNKNOWN);
        let stack_pointer = thread.frames.last().map_or(BOTTOM, |frame| frame.stack_pointer.min(BOTTOM));
        let is_in_focus = self.tree.is_in_focus(thread.context) || departure.is_in_focus();
        let mut outwards = thread.frames.iter().enumerate().rev();
        let is_target = |(_, frame): &(usize, &Frame)| frame.scope.function() == function;
        let earlier = match landing {
            Landing::Middle => outwards.find(is_target),
            // Functions that jump to each other in a circle would otherwise pile up frames.
            Landing::Start => {
                let is_tail_call = |&(position, frame): &(usize, &Frame)| {
                    let below = position.checked_sub(1).map_or(BOTTOM, |below| thread.frames[below].stack_pointer);
                    frame.stack_pointer == below.min(BOTTOM)
                };
                let tail_calls = outwards.take_while(is_tail_call);
                tail_calls.filter(|(_, frame)| self.tree.is_in_focus(frame.context) == is_in_focus).find(is_target)
            }
        };
        if let Some((position, _)) = earlier {
            thread.unwind_to(position);
        } else {
            thread.push(stack_pointer);
            thread.context = self.tree.callee(thread.context, departure, function);
        }
        landing == Landing::Start
    }

    #[inline(always)]
    pub fn departure(&self) -> Departure {
        self.current.departure
    }

    /// Notes a jump that may leave its function.
    #[inline(always)]
    pub fn depart(&mut self, departure: Departure) {
        self.current.departure = departure;
    }

    /// Notes a jump, if it `may_leave` its function.
    #[inline(always)]
    pub fn depart_if(&mut self, may_leave: bool, departure: Departure) {
        self.current.departure = std::hint::select_unpredictable(may_leave, departure, self.current.departure);
    }

    #[inline(always)]
    pub fn call(&mut self, departure: Departure, stack_pointer: u64) {
        let thread = &mut self.current;
        // Stacks grow down, so any call that was made at this stack pointer or below has been left by a jump.
        while let Some(frame) = thread.frames.pop_if(|frame| frame.stack_pointer <= stack_pointer) {
            thread.context = frame.context;
        }
        self.start_call(departure, stack_pointer);
    }

    /// Does the same for a call that ends no earlier one.
    #[inline(always)]
    pub fn start_call(&mut self, departure: Departure, stack_pointer: u64) {
        self.current.push(stack_pointer);
        (self.current.scope, self.current.departure) = (Scope::CALLING, departure);
    }

    /// Makes the last call again, for the function that comes next.
    pub fn forward(&mut self) {
        let thread = &mut self.current;
        if let Some(frame) = thread.frames.last() {
            (thread.departure, thread.scope) = (self.tree.departure(thread.context), Scope::CALLING);
            thread.context = frame.context;
        }
    }

    #[inline(always)]
    pub fn return_from(&mut self, stack_pointer: u64) {
        if !self.current.pop(stack_pointer) {
            self.return_elsewhere(stack_pointer);
        }
    }

    #[cold]
    fn return_elsewhere(&mut self, stack_pointer: u64) {
        let thread = &mut self.current;
        if let Some(frames) = self.suspended.remove(&stack_pointer)
            && !thread.frames.iter().rev().any(|frame| frame.stack_pointer == stack_pointer)
        {
            thread.start_stack(COROUTINE_STACK);
            thread.frames.extend(frames);
        } else if let Some(position) = thread.frames.iter().rposition(|frame| frame.stack_pointer == stack_pointer) {
            if self.suspended.len() >= MOST_SUSPENDED {
                self.suspended.clear();
            }
            let left = thread.frames[position..].split(|frame| frame.stack_pointer == COROUTINE_STACK).skip(1);
            self.suspended.extend(left.filter_map(|frames| Some((frames.last()?.stack_pointer, frames.to_vec()))));
            thread.frames.truncate(position + 1);
        } else {
            thread.start_stack(COROUTINE_STACK);
            thread.departure = Departure::UNKNOWN;
        }
        thread.pop(stack_pointer);
    }

    /// Whether a call would end no earlier one.
    #[inline(always)]
    pub fn is_usual_call(&self, stack_pointer: u64) -> bool {
        self.current.frames.last().is_some_and(|frame| frame.stack_pointer > stack_pointer)
    }

    /// The current thread's frames, for compiled code to push and pop. It must then [`resume`](Self::resume) the thread.
    #[inline(always)]
    pub fn frames_mut(&mut self) -> &mut Vec<Frame> {
        &mut self.current.frames
    }

    #[inline(always)]
    pub fn resume(&mut self, scope: Scope, departure: Departure) {
        (self.current.scope, self.current.departure) = (scope, departure);
    }

    /// Lets the tree of contexts start afresh. Nothing else may still refer to one of its contexts.
    pub fn start_tree_afresh(&mut self, locations: &[Location]) {
        let threads = self.waiting.values_mut().chain([&mut self.current]);
        let of_threads = threads.flat_map(|Thread { frames, context, base, .. }| {
            frames.iter_mut().map(|frame| &mut frame.context).chain([context, base])
        });
        let of_coroutines = self.suspended.values_mut().flatten().map(|frame| &mut frame.context);
        self.tree.start_afresh(of_threads.chain(of_coroutines), locations);
    }

    pub fn apply(&mut self, flow: Flow) {
        let thread = &mut self.current;
        match flow {
            Flow::Thread(number) if number == self.current_number => {}
            Flow::Thread(number) => {
                let next = self.waiting.remove(&number).unwrap_or_else(|| Thread::new(ContextId(0)));
                let previous = std::mem::replace(thread, next);
                let previous_number = std::mem::replace(&mut self.current_number, number);
                if previous.scope != Scope::NOWHERE || previous.base != ContextId(0) {
                    self.waiting.insert(previous_number, previous);
                }
            }
            Flow::StartedBy(parent) => {
                if let Some(parent) = self.waiting.get(&parent) {
                    *thread = Thread { scope: parent.scope, ..Thread::new(parent.context) };
                }
            }
            Flow::ForkedFrom(parent) => self.waiting.get(&parent).into_iter().for_each(|it| thread.clone_from(it)),
            Flow::NewProgram => *thread = Thread::new(thread.context),
            Flow::LeaveAllCalls => *thread = Thread::new(thread.base),
            Flow::ThreadEnd => *thread = Thread::new(ContextId(0)),
            Flow::Interrupt { stack_pointer } => {
                let is_in_focus = thread.scope.is_in_focus();
                thread.start_stack(HANDLER_STACK);
                self.call(if is_in_focus { Departure::UNKNOWN.in_focus() } else { Departure::UNKNOWN }, stack_pointer);
            }
            Flow::Resume => {
                let handler = thread.frames.iter().rposition(|frame| frame.stack_pointer == HANDLER_STACK);
                handler.into_iter().for_each(|position| thread.unwind_to(position));
            }
        }
    }
}
