//! Turns the records of a program's threads into the model's stream.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tilewright_model::stream::{Accessor, Counting, DataId, Event, LocationId};
use tilewright_model::{Analysis, Error, Pipeline};

use super::processes::{AddressSpace, CallSite, Processes};
use super::records::{Notice, Tag};
use super::rings::{self, Ring, SharedRecord};
use crate::source::symbols::{Call, CatalogueBuilder, Origin};

/// The size of the table of recent tags. It covers 64 KiB of code without a collision.
const RECENT_TAGS: usize = 1 << 14;

/// One thread's place in its ring and in its program.
pub struct Thread {
    pub position: u64,
    process: u64,
    /// The call stack as the recorder last sent it, outermost first.
    callers: Vec<Caller>,
}

impl Thread {
    pub fn new(ring: Ring<'_>) -> Self {
        Self { position: 0, process: ring.process(), callers: Vec::new() }
    }
}

/// What follows from a frame and all those outside it.
#[derive(Clone, Copy, Default)]
struct Caller {
    /// The innermost call that is in the user's own code.
    users_call: Option<Call>,
    is_in_function: bool,
}

#[derive(Clone, Copy)]
struct HeapBlock {
    bytes: u64,
    data: DataId,
    /// When it was allocated, by the clock that orders the heap's events across threads.
    time: u64,
}

/// The accessor that stands for an access's tag.
#[derive(Clone, Copy, Default)]
struct KnownTag {
    tag: Tag,
    accessor: Accessor,
}

/// Neighbouring instructions get different entries. So do the kinds and sizes of access of one call of `memcpy`.
#[inline(always)]
fn recent_index(tag: Tag) -> usize {
    // Each term moves one part of the tag into the top bits: the return address, the size, and the kind.
    const MULTIPLIER: u64 = 1 << 48 | 1 << 2 | 1 << 3;
    (tag.0.wrapping_mul(MULTIPLIER) >> (u64::BITS - RECENT_TAGS.ilog2())) as usize
}

struct Process {
    space: AddressSpace,
    threads: usize,
    /// The live blocks, by their address.
    heap: FxHashMap<u64, HeapBlock>,
    /// By their return address.
    call_sites: FxHashMap<u64, CallSite>,
    recent_tags: Box<[KnownTag; RECENT_TAGS]>,
}

/// The model's pipeline, and the symbols that it asks for the owners of addresses.
struct Model {
    pipeline: Pipeline,
    processes: Processes,
}

impl Model {
    fn event(&mut self, event: Event) {
        // Only a change of core can fail, and threads are given only cores that the machine has.
        _ = self.pipeline.stream(&mut self.processes).event(event);
    }

    fn allocate(&mut self, process: &mut Process, address: u64, block: HeapBlock) {
        self.processes.catalogue.allocate(block.data, block.bytes);
        process.heap.insert(address, block);
        self.event(Event::Allocate {
            addresses: process.space.range(address..address + block.bytes),
            data: block.data,
        });
    }

    /// Frees the block at `address`, if there is one. Returns false if it is newer than `time`, and so stays.
    fn free(&mut self, process: &mut Process, address: u64, time: u64) -> bool {
        let Some(&block) = process.heap.get(&address) else { return true };
        if block.time < time {
            self.processes.catalogue.free(block.data, block.bytes);
            process.heap.remove(&address);
            self.event(Event::Free(process.space.range(address..address + block.bytes)));
        }
        block.time < time
    }

    fn call_site(&mut self, process: &mut Process, return_address: u64, function: Option<&str>) -> CallSite {
        let look_up = || self.processes.call_site(process.space, return_address, function);
        *process.call_sites.entry(return_address).or_insert_with(look_up)
    }

    /// Passes on the records at the front whose tags are recent, and returns how many those were.
    #[inline(never)]
    fn read_recent(&mut self, process: &Process, records: &[SharedRecord]) -> usize {
        let (recent_tags, space) = (&*process.recent_tags, process.space);
        self.pipeline.stream(&mut self.processes).access_all(records, |record| {
            let [address, tag] = rings::read_in_run(record);
            let known = &recent_tags[recent_index(Tag(tag))];
            (known.tag == Tag(tag)).then_some((known.accessor, space.address(address)))
        })
    }
}

pub struct Decoder {
    model: Model,
    /// The function that counting is narrowed to.
    function: Option<String>,
    processes: FxHashMap<u64, Process>,
    /// Processes that run the same code share its accessors.
    accessors: FxHashMap<(Tag, LocationId), Accessor>,
    words: Vec<u64>,
    pub threads_seen: u64,
    pub accesses_seen: bool,
    pub has_garbled_records: bool,
}

impl Decoder {
    pub fn new(pipeline: Pipeline, function: Option<String>) -> Self {
        Self {
            model: Model { pipeline, processes: Processes::default() },
            function,
            processes: FxHashMap::default(),
            accessors: FxHashMap::default(),
            words: Vec::new(),
            threads_seen: 0,
            accesses_seen: false,
            has_garbled_records: false,
        }
    }

    /// Handles a thread's records up to `end`, or a little beyond if a notice straddles it. The thread runs on `core`.
    pub fn read(&mut self, thread: &mut Thread, core: usize, ring: Ring<'_>, end: u64) {
        self.model.event(Event::Core(core));
        while thread.position < end {
            if Tag(ring.record(thread.position)[1]).is_access() {
                self.read_accesses(thread, ring, end);
            } else {
                let mut words = std::mem::take(&mut self.words);
                let notice = Notice::read(ring, &mut thread.position, &mut words);
                self.apply(thread, notice);
                self.words = words;
            }
        }
    }

    /// Stops before the first record that isn't an access.
    fn read_accesses(&mut self, thread: &mut Thread, ring: Ring<'_>, end: u64) {
        let Some(process) = self.processes.get_mut(&thread.process) else { return thread.position = end };
        let is_called_by_function = thread.callers.last().is_some_and(|caller| caller.is_in_function);
        let (model, function) = (&mut self.model, self.function.as_deref());
        self.accesses_seen = true;
        loop {
            if function.is_none() {
                thread.position += model.read_recent(process, ring.records(thread.position, end)) as u64;
            }
            let [address, tag] = ring.record(thread.position);
            if thread.position >= end || !Tag(tag).is_access() {
                return;
            }
            let tag = Tag(tag);
            let site = model.call_site(process, tag.return_address(), function);
            let known = &mut process.recent_tags[recent_index(tag)];
            if known.tag != tag {
                let define = || model.pipeline.define_accessor(tag.access_kind().into(), tag.count(), site.location);
                *known = KnownTag { tag, accessor: *self.accessors.entry((tag, site.location)).or_insert_with(define) };
            }
            let is_counted = function.is_none() || is_called_by_function || site.is_in_function;
            model.event(Event::Counting(if is_counted { Counting::On } else { Counting::Off }));
            model.pipeline.stream(&mut model.processes).access(known.accessor, process.space.address(address));
            thread.position += 1;
        }
    }

    fn apply(&mut self, thread: &mut Thread, notice: Notice<'_>) {
        if let Notice::Thread { parent, .. } = notice {
            self.start_thread(thread.process, parent);
        }
        let Some(process) = self.processes.get_mut(&thread.process) else { return };
        let model = &mut self.model;
        match notice {
            Notice::Thread { stack, .. } => {
                let data = model.processes.catalogue.data(Origin::Stack, || ("(stack)".into(), 0));
                model.event(Event::Allocate { addresses: process.space.range(stack), data });
            }
            Notice::Module { path, bias, addresses } => {
                forget_addresses(model, process, addresses.clone());
                model.processes.load(process.space, path, bias, addresses);
            }
            Notice::Callers { kept, added } => {
                thread.callers.truncate(kept);
                for &return_address in added {
                    let outer = thread.callers.last().copied().unwrap_or_default();
                    let site = model.call_site(process, return_address, self.function.as_deref());
                    let users_call = site.is_users.then_some(Call { location: site.location, column: site.column });
                    thread.callers.push(Caller {
                        users_call: users_call.or(outer.users_call),
                        is_in_function: outer.is_in_function || site.is_in_function,
                    });
                }
            }
            Notice::Allocate { address, bytes, time } => {
                // Another thread's notices for this address may have been read early, or may still be to come.
                if model.free(process, address, time) {
                    let call = thread.callers.last().and_then(|caller| caller.users_call);
                    let data = model.processes.catalogue.data(Origin::Heap(call), || ("(heap)".into(), 0));
                    model.allocate(process, address, HeapBlock { bytes, data, time });
                }
            }
            Notice::Free { address, time } => _ = model.free(process, address, time),
            Notice::Garbled => self.has_garbled_records = true,
        }
    }

    /// A new process starts with a copy of its parent's modules and heap, if it was forked from one.
    fn start_thread(&mut self, number: u64, parent: u64) {
        if !self.processes.contains_key(&number) {
            let (space, parent) = (AddressSpace::of_process(number), self.processes.get(&parent));
            let (heap, call_sites) = Default::default();
            let recent_tags = vec![KnownTag::default(); RECENT_TAGS].try_into().unwrap_or_else(|_| unreachable!());
            let mut process = Process { space, threads: 0, heap, call_sites, recent_tags };
            self.model.event(Event::SymbolsWillChange);
            self.model.processes.start(space, parent.map(|parent| parent.space));
            for (&address, &block) in parent.into_iter().flat_map(|parent| &parent.heap) {
                self.model.allocate(&mut process, address, block);
            }
            self.processes.insert(number, process);
        }
        self.processes.entry(number).and_modify(|process| process.threads += 1);
        self.threads_seen += 1;
    }

    /// Forgets a thread, and its process if it was the last.
    pub fn end_thread(&mut self, thread: Thread) {
        let Some(process) = self.processes.get_mut(&thread.process) else { return };
        process.threads -= 1;
        if process.threads == 0 {
            process.heap.values().for_each(|block| self.model.processes.catalogue.free(block.data, block.bytes));
            self.model.event(Event::Unmap(process.space.whole()));
            self.model.processes.end(process.space);
            self.processes.remove(&thread.process);
        }
    }

    pub fn catalogue(&self) -> &CatalogueBuilder {
        &self.model.processes.catalogue
    }

    pub fn finish(mut self) -> Result<Analysis, Error> {
        // The last accesses may still meet new data, which must be in the catalogue.
        self.model.event(Event::SymbolsWillChange);
        let catalogue = self.model.processes.catalogue.finish();
        self.model.pipeline.finish(&mut self.model.processes, catalogue)
    }
}

/// Forgets what is known about addresses at which a module is loaded. Another one, or a stack, may have been there.
fn forget_addresses(model: &mut Model, process: &mut Process, addresses: Range<u64>) {
    model.event(Event::Unmap(process.space.range(addresses)));
    if !process.call_sites.is_empty() {
        process.call_sites.clear();
        process.recent_tags.fill(KnownTag::default());
    }
}
