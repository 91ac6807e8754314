//! Names the instructions of the recorder's blocks, and defines those blocks for the model.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tilewright_core::cache::Maintenance;
use tilewright_model::Pipeline;
use tilewright_model::stream::{
    Accessor, Address, Block, BlockId, Dataflow, Exit, Function, Instruction, Location, LocationId, Operation,
    Reference,
};
use tilewright_recorder::{self as recorder, AccessKind, BlockNumber, Frame};

use super::allocations::{Effect, Watched};
use super::inlined_allocator::{Allocates, InlinedAllocator};
use super::memory::Memory;
use crate::machine::Machine;
use crate::source::program::processes::{AddressSpace, LoadedModule};
use crate::source::symbols::names;

/// What a recorded block is to the model.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry(u32);

impl Entry {
    /// This bit is set if the block always needs more than to be run.
    const UNUSUAL: u32 = 1 << 31;
    const UNDEFINED: Self = Self(u32::MAX);

    #[inline(always)]
    pub fn block(self) -> BlockId {
        BlockId(self.0 & !Self::UNUSUAL)
    }

    #[inline(always)]
    pub fn usual_block(self) -> Option<BlockId> {
        (self.0 & Self::UNUSUAL == 0).then_some(BlockId(self.0))
    }
}

/// What there is to a block beyond its first [`BlockId`].
#[derive(Clone, Default)]
pub struct Extras {
    /// A block is divided where it goes into another function, and where it goes in or out of focus. The parts have
    /// consecutive numbers.
    pub further_parts: u32,
    /// If it starts a watched function, what that does.
    pub watched: Option<Watched>,
    pub returns: Option<Return>,
    /// Each access whose addresses come one by one, by its position among the recorded block's.
    pub computed: Vec<(usize, Accessor)>,
    pub maintenance: Vec<(Maintenance, recorder::Address)>,
}

impl Extras {
    /// Whether the model's first block does all that the recorded one does.
    pub fn is_one_block(&self) -> bool {
        self.further_parts == 0 && self.maintenance.is_empty()
    }
}

#[derive(Clone, Copy)]
pub struct Return {
    pub stack_pointer: recorder::Address,
    /// The position of the function's result among the values.
    pub result: u16,
}

/// What is known about one instruction.
#[derive(Clone, Copy)]
struct Place {
    location: LocationId,
    /// It is `None` in a stub.
    function: Option<LocationId>,
    is_in_focus: bool,
    is_users: bool,
    allocates: Allocates,
}

impl Place {
    /// Its function, if Rust's standard library may ask for a block here.
    fn allocating_function(&self) -> Option<LocationId> {
        self.function.filter(|_| self.allocates != Allocates::Never)
    }

    fn scope(&self) -> (Option<LocationId>, bool) {
        (self.function, self.is_in_focus)
    }
}

/// Where an instruction comes from. It is the same in all processes that have loaded its module.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Origin {
    module: usize,
    address_in_file: u64,
}

#[derive(Default)]
pub struct Code {
    /// The function that counting is narrowed to.
    focus: Option<String>,
    /// Whether the machine has an instruction cache. Without one, fetches are left out.
    fetches: bool,
    /// What each watched function does.
    effects: Vec<Effect>,
    /// An entry for each of the recorder's numbers.
    entries: Vec<Entry>,
    /// By the number of their block.
    extras: Vec<Option<Box<Extras>>>,
    /// Processes that run the same code share its blocks, so a thousand runs of one program take no more memory than one.
    by_fingerprint: FxHashMap<u64, Entry>,
    places: FxHashMap<Origin, Place>,
    accessors: FxHashMap<(Reference, u32, LocationId), Accessor>,
    pub inlined_allocator: InlinedAllocator,
}

/// The pipeline, and the process whose code is being defined.
pub struct Definer<'a> {
    pub pipeline: &'a mut Pipeline,
    pub memory: &'a mut Memory,
    pub space: AddressSpace,
}

impl Definer<'_> {
    fn module_at(&self, address: u64) -> Option<LoadedModule> {
        self.memory.processes.module_at(self.space, address).1
    }
}

impl Code {
    pub fn new(focus: Option<&str>, machine: &Machine, effects: Vec<Effect>) -> Self {
        Self {
            focus: focus.map(String::from),
            fetches: machine.instruction_cache.is_some(),
            effects,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn entry(&self, BlockNumber(number): BlockNumber) -> Option<Entry> {
        self.entries.get(number as usize).copied().filter(|&entry| entry != Entry::UNDEFINED)
    }

    #[inline(always)]
    pub fn extras(&self, entry: Entry) -> Option<&Extras> {
        self.extras.get(entry.block().0 as usize)?.as_deref()
    }

    pub fn define(&mut self, BlockNumber(number): BlockNumber, block: &recorder::Block, definer: &mut Definer<'_>) {
        let module = block.instructions.first().and_then(|first| definer.module_at(first.address));
        let fingerprint = fingerprint(block, module.as_ref());
        let known = self.by_fingerprint.get(&fingerprint).copied();
        let entry = known.unwrap_or_else(|| self.define_new(block, module.as_ref(), definer));
        self.by_fingerprint.insert(fingerprint, entry);
        self.entries.resize(self.entries.len().max(number as usize + 1), Entry::UNDEFINED);
        self.entries[number as usize] = entry;
    }

    fn define_new(
        &mut self,
        block: &recorder::Block,
        module: Option<&LoadedModule>,
        definer: &mut Definer<'_>,
    ) -> Entry {
        let last = block.instructions.len().saturating_sub(1);
        let is_call = matches!(block.exit, recorder::Exit::Call { .. });
        let place = |(position, it): (usize, &recorder::Instruction)| {
            let place = self.place(it.address, module, definer);
            let needs_column = is_call && position == last && place.is_users;
            if needs_column { self.locate(it.address, module, Detail::Column, definer) } else { place }
        };
        let places: Vec<Place> = block.instructions.iter().enumerate().map(place).collect();
        self.look_for_inlined_allocator(block, &places);
        let watched = block.watched.and_then(|call| {
            Some(Watched { effect: *self.effects.get(call.function)?, result_place: call.result_place })
        });
        let mut extras = Extras { watched, ..Extras::default() };
        let (mut first, mut start) = (None, 0);
        for part in places.chunk_by(|earlier, later| earlier.scope() == later.scope()) {
            let positions = start..start + part.len();
            start = positions.end;
            let mut defined = self.describe_part(block, &places, positions, &mut extras, definer.pipeline);
            defined.function = function(part[0], defined.instructions[0].address, module);
            if start == places.len() {
                defined.exit = self.exit(block, part[0], module, &mut extras, definer);
            }
            let id = definer.pipeline.stream(definer.memory).define_block(&defined);
            extras.further_parts = id.0 - first.get_or_insert(id).0;
        }
        let Some(BlockId(first)) = first else { return Entry::UNDEFINED };
        let is_unusual = !extras.is_one_block() || extras.watched.is_some();
        let has_extras = is_unusual || extras.returns.is_some() || !extras.computed.is_empty();
        self.extras.resize(first as usize, None);
        self.extras.push(has_extras.then(|| Box::new(extras)));
        Entry(if is_unusual { Entry::UNUSUAL | first } else { first })
    }

    fn look_for_inlined_allocator(&mut self, block: &recorder::Block, places: &[Place]) {
        for access in &block.accesses {
            let place @ Place { location, allocates, .. } = places[access.instruction];
            let Some(function) = place.allocating_function() else { continue };
            let writes = matches!(access.kind, AccessKind::Store | AccessKind::Modify | AccessKind::Atomic);
            let writes_static = writes && matches!(access.address, recorder::Address::Fixed(_));
            let is_call = access.instruction + 1 == places.len() && matches!(block.exit, recorder::Exit::Call { .. });
            let is_sure = allocates == Allocates::Always || allocates == Allocates::AtCall && is_call;
            if is_sure || writes_static || access.is_thread_local {
                self.inlined_allocator.note_allocating(function);
            }
            if is_call {
                self.inlined_allocator.note_call(location, function);
            }
        }
    }

    /// Describes the instructions at these positions of a block, as if another function followed them.
    fn describe_part(
        &mut self,
        block: &recorder::Block,
        places: &[Place],
        positions: Range<usize>,
        extras: &mut Extras,
        pipeline: &mut Pipeline,
    ) -> Block {
        let (mut part, first) = (Block::default(), places[positions.start]);
        (part.is_in_focus, part.exit) = (first.is_in_focus, Exit::Jump);
        for (&recorder::Instruction { address, bytes }, place) in
            block.instructions[positions.clone()].iter().zip(&places[positions.clone()])
        {
            part.instructions.push(Instruction { address, location: place.location });
            match part.fetched.last_mut().filter(|code| code.end == address) {
                Some(code) => code.end += u64::from(bytes),
                None if self.fetches => part.fetched.push(address..address + u64::from(bytes)),
                None => {}
            }
        }
        part.dataflow.extend(block.dataflow.get(positions.clone()).into_iter().flatten().map(dataflow_for_model));
        for (position, access) in
            block.accesses.iter().enumerate().filter(|(_, it)| positions.contains(&it.instruction))
        {
            let references: &[Reference] = match access.kind {
                AccessKind::Load | AccessKind::Prefetch => &[Reference::Load],
                AccessKind::Store | AccessKind::StreamingStore => &[Reference::Store],
                AccessKind::Modify | AccessKind::Atomic => &[Reference::Load, Reference::Store],
                AccessKind::Flush | AccessKind::WriteBack => {
                    let drops = access.kind == AccessKind::Flush;
                    let operation = if drops { Maintenance::CleanInvalidate } else { Maintenance::Clean };
                    extras.maintenance.push((operation, access.address));
                    continue;
                }
            };
            for &reference in references {
                let location = places[access.instruction].location;
                let define = || pipeline.define_accessor(reference, access.bytes, location);
                let accessor = *self.accessors.entry((reference, access.bytes, location)).or_insert_with(define);
                match for_model(access.address) {
                    Some(address) => {
                        part.accesses.push((accessor, address));
                        let own = part.dataflow.get_mut(access.instruction - positions.start);
                        own.into_iter().for_each(|flow| flow.accesses += 1);
                    }
                    None => extras.computed.push((position, accessor)),
                }
            }
        }
        part
    }

    fn exit(
        &mut self,
        block: &recorder::Block,
        last: Place,
        module: Option<&LoadedModule>,
        extras: &mut Extras,
        definer: &mut Definer<'_>,
    ) -> Exit {
        let return_address = block.accesses.last().map(|access| access.address);
        let mut leaves_for = |target: u64| self.place(target, module, definer).scope().0 != last.scope().0;
        match (block.exit, return_address.and_then(for_model)) {
            (recorder::Exit::Call { .. }, Some(stack_pointer)) => Exit::Call { stack_pointer },
            (recorder::Exit::Return { result }, Some(stack_pointer)) => {
                extras.returns = return_address.map(|stack_pointer| Return { stack_pointer, result });
                Exit::Return { stack_pointer }
            }
            // A stub passes on the call or the jump that has led to it.
            _ if last.function.is_none() => Exit::Stay,
            (recorder::Exit::Jump { target: None }, _) if ends_lazy_binding(block, module) => Exit::Forward,
            (recorder::Exit::Jump { target: None }, _) => Exit::Jump,
            (recorder::Exit::Jump { target: Some(target) } | recorder::Exit::Branch { target }, _)
                if leaves_for(target) =>
            {
                Exit::Jump
            }
            _ => Exit::Stay,
        }
    }

    /// A block that makes the call which has left a frame. Its one value is the frame's stack pointer.
    pub fn call_of(&mut self, frame: &Frame, definer: &mut Definer<'_>) -> BlockId {
        let address = frame.return_address.wrapping_sub(1);
        let module = definer.module_at(address);
        let fingerprint = fingerprint(&address, module.as_ref());
        if let Some(entry) = self.by_fingerprint.get(&fingerprint) {
            return entry.block();
        }
        let (place @ Place { location, function, is_in_focus, .. }, mut block) =
            (self.locate(address, module.as_ref(), Detail::Column, definer), Block::default());
        if let Some(function) = place.allocating_function() {
            self.inlined_allocator.note_call(location, function);
        }
        block.instructions.push(Instruction { address, location });
        (block.function, block.is_in_focus) =
            (function.map(|location| Function { location, starts_here: false }), is_in_focus);
        block.exit = Exit::Call { stack_pointer: Address::Supplied { index: 0, displacement: 0 } };
        let id = definer.pipeline.stream(definer.memory).define_block(&block);
        self.by_fingerprint.insert(fingerprint, Entry(id.0));
        id
    }

    fn place(&mut self, address: u64, module: Option<&LoadedModule>, definer: &mut Definer<'_>) -> Place {
        let origin =
            module.map_or(Origin { module: 0, address_in_file: 0 }, |LoadedModule { module, bias, .. }| Origin {
                module: Rc::as_ptr(module).addr(),
                address_in_file: module.representative(address.wrapping_sub(*bias)),
            });
        let known = self.places.get(&origin).copied();
        let place = known.unwrap_or_else(|| self.locate(address, module, Detail::Line, definer));
        self.places.extend(known.is_none().then_some((origin, place)));
        place
    }

    fn locate(&self, address: u64, module: Option<&LoadedModule>, detail: Detail, definer: &mut Definer<'_>) -> Place {
        let catalogue = &mut definer.memory.processes.catalogue;
        let named = |function: &str| Location { function: function.into(), ..Location::default() };
        let Some(LoadedModule { module, bias, .. }) = module else {
            let location = catalogue.location(named("(generated code)"));
            definer.pipeline.mark_library(location);
            return Place {
                location,
                function: Some(location),
                is_in_focus: false,
                is_users: false,
                allocates: Allocates::Never,
            };
        };
        let address = address.wrapping_sub(*bias);
        let code = module.code_at(address);
        let function =
            code.functions.last().filter(|_| !module.is_stub(address)).map(|name| catalogue.location(named(name)));
        let is_in_focus =
            self.focus.as_ref().is_some_and(|asked| code.functions.iter().any(|it| names::is_function(it, asked)));
        let (is_users, column) =
            (code.is_users, if detail == Detail::Column && code.is_users { code.column } else { 0 });
        let allocates = Allocates::of(&code.functions);
        let location = catalogue.inlined_location(code, column);
        if !is_users {
            definer.pipeline.mark_library(location);
        }
        Place { location, function, is_in_focus, is_users, allocates }
    }
}

/// How finely instructions are told apart. A call needs its column, because one line may allocate several arrays.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Line,
    Column,
}

/// The function of a block that starts at an address.
fn function(place: Place, address: u64, module: Option<&LoadedModule>) -> Option<Function> {
    let starts_here = module.is_some_and(|it| it.module.starts_function(address.wrapping_sub(it.bias)));
    place.function.map(|location| Function { location, starts_here })
}

/// Whether a block is the dynamic linker's, and restores the vector registers for the function that it has looked up.
fn ends_lazy_binding(block: &recorder::Block, module: Option<&LoadedModule>) -> bool {
    block.accesses.iter().any(|access| access.bytes >= 512)
        && module.is_some_and(|it| it.module.file_name().starts_with("ld-"))
}

fn fingerprint(code: &impl Hash, module: Option<&LoadedModule>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (code, module.map(|it| (Rc::as_ptr(&it.module), it.bias))).hash(&mut hasher);
    hasher.finish()
}

/// Its accesses are counted as they are added to the block.
fn dataflow_for_model(flow: &recorder::Dataflow) -> Dataflow {
    let &recorder::Dataflow { inputs, address_inputs, outputs, operation, latency, offset_from_pointer } = flow;
    let operation = match operation {
        recorder::Operation::Offset => Operation::Offset,
        recorder::Operation::Compute => Operation::Compute,
        recorder::Operation::Branch => Operation::Branch,
        recorder::Operation::Atomic => Operation::Atomic,
        recorder::Operation::Prefetch => Operation::Prefetch,
    };
    Dataflow { inputs, address_inputs, outputs, accesses: 0, operation, latency, offset_from_pointer }
}

fn for_model(address: recorder::Address) -> Option<Address> {
    match address {
        recorder::Address::Fixed(address) => Some(Address::Fixed(address)),
        recorder::Address::Supplied { index, displacement } => Some(Address::Supplied { index, displacement }),
        recorder::Address::Computed => None,
    }
}

/// Where an access goes in an execution with these values.
#[inline(always)]
pub fn resolve(address: recorder::Address, values: &[u64]) -> Option<u64> {
    match address {
        recorder::Address::Fixed(address) => Some(address),
        recorder::Address::Supplied { index, displacement } => {
            Some(values.get(usize::from(index))?.wrapping_add_signed(displacement.into()))
        }
        recorder::Address::Computed => None,
    }
}
