//! The tree of calling contexts, which has a node for each chain of calls that the run has made.
//!
//! A call that is already in its chain doesn't make the chain longer, so a recursion of any depth takes few nodes. A compiler or an
//! interpreter still makes millions of chains. So a tree that has grown large is summed by function, and starts afresh.

use rustc_hash::FxHashMap;

use super::call_tree::{self, Call};
use super::inclusive::FunctionSums;
use super::site_counts::SiteCounts;
use crate::stream::{Counting, Location, LocationId};

/// A tree starts afresh when it has gained this many nodes, which take about 40 MB.
const MOST_NEW_CONTEXTS: usize = 1 << 18;

/// An index into [`Contexts::all`]. A context's parent has a lower one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ContextId(pub u32);

/// A function, as it was reached by one chain of calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Context {
    /// The context of the caller, or of the call that started the thread. Only the first context has none.
    pub parent: Option<ContextId>,
    /// The line of the call.
    pub from: Option<LocationId>,
    /// The location that stands for the function. Only the first context has none.
    pub function: Option<LocationId>,
    /// The innermost call of the chain that the user's own code has made.
    pub users_call: Option<LocationId>,
    /// How often it was entered while counting was on.
    pub calls: u64,
    /// What the function itself did, without its calls.
    pub counts: SiteCounts,
}

/// The calling contexts of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contexts {
    /// It is empty unless the source has told which function each block is in. If the run had very many, these are only
    /// those of its last part.
    pub all: Vec<Context>,
    /// The counts of the earlier parts, by [`Context::users_call`] and [`Context::function`].
    pub(crate) earlier: FxHashMap<(LocationId, LocationId), SiteCounts>,
    /// The tree of the earlier parts.
    pub(crate) earlier_calls: Vec<Call>,
    /// The sums of all parts.
    pub(crate) sums: FunctionSums,
    /// For each location, whether it is in a library and not in the user's own code.
    libraries: Vec<bool>,
}

impl Contexts {
    /// The calls of the whole run. It is empty if [`all`](Self::all) is.
    pub fn call_tree(&self) -> Vec<Call> {
        call_tree::with_contexts(self.earlier_calls.clone(), &self.all)
    }

    /// Whether a location was [marked](crate::Pipeline::mark_library) as a library's.
    pub fn is_library(&self, LocationId(index): LocationId) -> bool {
        self.libraries.get(index as usize) == Some(&true)
    }

    /// Gives each context the stall that `of_function` makes of its counts. What is known only as a sum gets the mean factor.
    pub(crate) fn reweigh_stall(
        &mut self,
        of_function: impl Fn(Option<LocationId>, &SiteCounts) -> u64,
        mean: f64,
        locations: &[Location],
    ) {
        self.all.iter_mut().for_each(|it| it.counts.estimated_stall_cycles = of_function(it.function, &it.counts));
        for (&(_, function), counts) in &mut self.earlier {
            counts.estimated_stall_cycles = of_function(Some(function), counts);
        }
        for call in &mut self.earlier_calls {
            call.counts.estimated_stall_cycles = of_function(call.function, &call.counts);
            call.omitted.estimated_stall_cycles = (call.omitted.estimated_stall_cycles as f64 * mean) as u64;
        }
        self.sums.reweigh_stall(&self.all, mean, locations);
    }
}

/// The calls that have led to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Callers {
    /// The line that has called it.
    pub last: Option<LocationId>,
    /// The innermost call that the user's own code has made.
    pub users: Option<LocationId>,
}

/// The place from which control goes to another function, and whether that is in focus. It is one word, to be compared
/// quickly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Departure(u32);

impl Departure {
    pub const UNKNOWN: Self = Self(!1);

    pub fn new(from: LocationId, is_in_focus: bool) -> Self {
        Self(from.0 << 1 | u32::from(is_in_focus))
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn in_focus(self) -> Self {
        Self(self.0 | 1)
    }

    fn location(self) -> Option<LocationId> {
        (self.in_focus() != Self::UNKNOWN.in_focus()).then_some(LocationId(self.0 >> 1))
    }

    pub fn is_in_focus(self) -> bool {
        self.0 & 1 == 1
    }
}

/// What is counted for a context as its blocks run. Its misses follow when their batch has been simulated.
///
/// It has the instructions in its low half and the accesses in its high half, so that one addition counts both.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(crate) struct Work(u64);

impl Work {
    pub const NONE: Self = Self(0);

    pub fn new(instructions: u64, accesses: u64) -> Self {
        Self(accesses << u32::BITS | instructions)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub fn instructions(self) -> u64 {
        (self.0 as u32).into()
    }

    #[inline(always)]
    pub fn accesses(self) -> u64 {
        self.0 >> u32::BITS
    }
}

impl std::ops::AddAssign for Work {
    #[inline(always)]
    fn add_assign(&mut self, more: Self) {
        self.0 += more.0;
    }
}

/// All that tells two contexts apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    parent: ContextId,
    departure: Departure,
    function: LocationId,
    users_call: Option<LocationId>,
    is_in_focus: bool,
}

/// What has been counted for a context as its blocks ran.
#[derive(Clone, Copy, Default)]
pub(crate) struct ContextWork {
    pub instructions: u64,
    pub accesses: u64,
    pub calls: u64,
}

#[repr(C, align(64))]
struct Node {
    /// This comes first, so that a pointer to the node points at it.
    work: ContextWork,
    key: Key,
    /// The parent of its children. That is the node itself, unless it adds nothing to its chain.
    chain: ContextId,
}

#[derive(Clone, Copy)]
#[repr(align(16))]
pub(crate) struct RecentCall {
    pub caller: ContextId,
    pub departure: Departure,
    pub function: LocationId,
    pub callee: ContextId,
}

impl RecentCall {
    pub const SLOTS: u32 = 1 << 13;
    /// These are odd numbers near the slots divided by the golden ratio and by the square root of 2.
    pub const CALLER_FACTOR: u32 = 5063;
    pub const FUNCTION_FACTOR: u32 = 5793;

    #[inline(always)]
    fn slot(caller: ContextId, departure: Departure, function: LocationId) -> usize {
        let products =
            caller.0.wrapping_mul(Self::CALLER_FACTOR).wrapping_add(function.0.wrapping_mul(Self::FUNCTION_FACTOR));
        (products.wrapping_add(departure.0 / 2) % Self::SLOTS) as usize
    }
}

pub(crate) struct ContextTree {
    nodes: Vec<Node>,
    /// The misses and the stall of each node.
    pub outcomes: Vec<SiteCounts>,
    ids: FxHashMap<Key, ContextId>,
    recent: Box<[RecentCall; RecentCall::SLOTS as usize]>,
    /// The number of nodes that it has started with.
    kept: usize,
    earlier_work: SiteCounts,
    /// This has what is known of the libraries, and of the earlier trees.
    result: Contexts,
}

impl ContextTree {
    pub fn new() -> Self {
        let (root, departure, function) = (ContextId(0), Departure::UNKNOWN, LocationId(u32::MAX));
        let key = Key { parent: root, departure, function, users_call: None, is_in_focus: false };
        Self {
            nodes: vec![Node { work: ContextWork::default(), key, chain: root }],
            outcomes: vec![SiteCounts::default()],
            ids: FxHashMap::default(),
            recent: Box::new([RecentCall { caller: root, departure, function, callee: root }; _]),
            kept: 1,
            earlier_work: SiteCounts::default(),
            result: Contexts::default(),
        }
    }

    /// The distance from one context's [`ContextWork`] to the next one's.
    pub const STRIDE: usize = size_of::<Node>();

    /// That of the first context, for compiled code. It moves when a context is added.
    #[inline(always)]
    pub fn first_work(&mut self) -> *mut ContextWork {
        self.nodes.as_mut_ptr().cast()
    }

    #[inline(always)]
    pub fn recent_calls(&self) -> *const RecentCall {
        self.recent.as_ptr()
    }

    pub fn is_used(&self) -> bool {
        self.nodes.len() > 1 || self.earlier_work.instructions > 0
    }

    pub fn mark_library(&mut self, LocationId(index): LocationId) {
        let libraries = &mut self.result.libraries;
        libraries.resize(libraries.len().max(index as usize + 1), false);
        libraries[index as usize] = true;
    }

    pub fn is_library(&self, location: LocationId) -> bool {
        self.result.is_library(location)
    }

    #[inline(always)]
    pub fn add_work(&mut self, context: ContextId, work: Work) {
        // A panic, although it can't happen, would make the callers save registers.
        if let Some(node) = self.nodes.get_mut(context.0 as usize) {
            node.work.instructions += work.instructions();
            node.work.accesses += work.accesses();
        }
    }

    /// The instructions and the accesses of the whole run.
    fn total_work(&self) -> SiteCounts {
        let sum = |count: fn(&Node) -> u64| self.nodes.iter().map(count).sum::<u64>();
        let mut total = self.earlier_work;
        total.instructions += sum(|node| node.work.instructions);
        total.accesses += sum(|node| node.work.accesses);
        total
    }

    pub fn departure(&self, context: ContextId) -> Departure {
        self.nodes[context.0 as usize].key.departure
    }

    #[inline(always)]
    pub fn users_call(&self, context: ContextId) -> Option<LocationId> {
        self.nodes[context.0 as usize].key.users_call
    }

    pub fn callers(&self, context: ContextId) -> Callers {
        let Key { departure, users_call, .. } = self.nodes[context.0 as usize].key;
        Callers { last: departure.location(), users: users_call }
    }

    pub fn callers_of_callee(&self, caller: ContextId, departure: Departure) -> Callers {
        let last = departure.location();
        Callers { last, users: last.filter(|&from| !self.is_library(from)).or(self.users_call(caller)) }
    }

    /// The calls on the way to a function that is reached from a context, innermost first.
    pub fn chain(&self, caller: ContextId, departure: Departure) -> impl Iterator<Item = LocationId> {
        let departures = [departure].into_iter().chain(self.ancestors(caller).map(|context| self.departure(context)));
        departures.filter_map(Departure::location)
    }

    /// Whether any call of its chain was made by code that is in focus.
    #[inline(always)]
    pub fn is_in_focus(&self, context: ContextId) -> bool {
        self.nodes[context.0 as usize].key.is_in_focus
    }

    #[inline(always)]
    pub fn count_call(&mut self, context: ContextId, counting: Counting) {
        if let Some(node) = self.nodes.get_mut(context.0 as usize) {
            node.work.calls += u64::from(counting == Counting::On);
        }
    }

    /// The context of a function that is reached from another context.
    #[inline(always)]
    pub fn callee(&mut self, caller: ContextId, departure: Departure, function: LocationId) -> ContextId {
        let slot = RecentCall::slot(caller, departure, function);
        let recent = &self.recent[slot];
        if recent.caller != caller || recent.departure != departure || recent.function != function {
            self.recent[slot] =
                RecentCall { caller, departure, function, callee: self.find_callee(caller, departure, function) };
        }
        self.recent[slot].callee
    }

    #[inline(never)]
    fn find_callee(&mut self, caller: ContextId, departure: Departure, function: LocationId) -> ContextId {
        let (users_call, caller) = (self.callers_of_callee(caller, departure).users, &self.nodes[caller.0 as usize]);
        let key = Key {
            parent: caller.chain,
            departure,
            function,
            users_call,
            is_in_focus: caller.key.is_in_focus || departure.is_in_focus(),
        };
        if let Some(&known) = self.ids.get(&key) {
            return known;
        }
        let is_repeated = self.ancestors(key.parent).any(|ancestor| {
            let earlier = self.nodes[ancestor.0 as usize].key;
            (earlier.departure, earlier.function) == (departure, function)
        });
        self.add(key, is_repeated)
    }

    fn add(&mut self, key: Key, is_repeated: bool) -> ContextId {
        let id = ContextId(self.nodes.len() as u32);
        let chain = if is_repeated { key.parent } else { id };
        self.nodes.push(Node { work: ContextWork::default(), key, chain });
        self.outcomes.push(SiteCounts::default());
        self.ids.insert(key, id);
        id
    }

    /// A context and its callers, without the root.
    fn ancestors(&self, context: ContextId) -> impl Iterator<Item = ContextId> {
        let all = std::iter::successors(Some(context), |id| Some(self.nodes[id.0 as usize].key.parent));
        all.take_while(|id| id.0 != 0)
    }

    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.nodes.len() >= self.kept + MOST_NEW_CONTEXTS
    }

    /// Sums the tree, and starts one with only the contexts that are in use, whose numbers it changes.
    pub fn start_afresh<'a>(&mut self, in_use: impl Iterator<Item = &'a mut ContextId>, locations: &[Location]) {
        let contexts = self.contexts();
        self.result.sums.add(&contexts, locations);
        self.result.earlier_calls = call_tree::with_contexts(std::mem::take(&mut self.result.earlier_calls), &contexts);
        for (key, counts) in contexts.iter().filter_map(|it| Some((it.users_call.zip(it.function)?, it.counts))) {
            *self.result.earlier.entry(key).or_default() += counts;
        }
        let (result, earlier_work) = (std::mem::take(&mut self.result), self.total_work());
        let old = std::mem::replace(self, Self { result, earlier_work, ..Self::new() });
        let mut new_ids = FxHashMap::from_iter([(ContextId(0), ContextId(0))]);
        for id in in_use {
            let unknown: Vec<ContextId> = old.ancestors(*id).take_while(|it| !new_ids.contains_key(it)).collect();
            for old_id in unknown.into_iter().rev() {
                let Node { key, chain, .. } = old.nodes[old_id.0 as usize];
                let new_id = self.add(Key { parent: new_ids[&key.parent], ..key }, chain != old_id);
                new_ids.insert(old_id, new_id);
            }
            *id = new_ids[id];
        }
        self.kept = self.nodes.len();
    }

    fn contexts(&self) -> Vec<Context> {
        let context = |(index, (node, outcomes)): (usize, (&Node, &SiteCounts))| Context {
            parent: (index > 0).then_some(node.key.parent),
            from: node.key.departure.location(),
            function: (index > 0).then_some(node.key.function),
            users_call: node.key.users_call,
            calls: node.work.calls,
            counts: SiteCounts { instructions: node.work.instructions, accesses: node.work.accesses, ..*outcomes },
        };
        self.nodes.iter().zip(&self.outcomes).enumerate().map(context).collect()
    }

    pub fn finish(mut self, locations: &[Location]) -> Contexts {
        if self.is_used() {
            self.result.all = self.contexts();
            self.result.sums.add(&self.result.all, locations);
        }
        self.result
    }
}
