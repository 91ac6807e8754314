//! Gives firmware's instructions and accesses their source lines and their data, and runs them on a machine.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tilewright_core::memory::AccessKind;

use super::image::{Image, Symbol};
use super::layout::{Item, Layout};
use super::records::Access;
use crate::analysis::sites::{Accessor, Block, DataId, Location, LocationId, Profiler, SiteId};
use crate::machine::Machine;
use crate::machine::chip::{Chip, Content, MemoryKind};
use crate::profile::catalogue::{Cataloguer, Origin};
use crate::profile::symbols::Module;

/// Code in memory that isn't cached is fetched in words of this many bytes.
const BUS_BYTES: u64 = 4;
const EARLIER_SHORTCUTS: usize = 8;

/// Names the addresses of firmware.
pub struct Atlas<'a> {
    pub image: &'a Image,
    pub chip: &'a Chip,
    pub catalogue: Cataloguer,
    /// The item behind each piece of data that could be moved.
    pub items: FxHashMap<DataId, Item>,
    /// The addresses that the stack has covered so far.
    pub stack: Range<u64>,
    module: Rc<Module>,
    locations: FxHashMap<u64, LocationId>,
}

/// What holds an address, and the addresses around it that belong to the same.
struct Owner {
    data: DataId,
    item: Option<Item>,
    addresses: Range<u64>,
}

impl<'a> Atlas<'a> {
    pub fn new(image: &'a Image, chip: &'a Chip, stack_top: u64) -> Self {
        let (mut catalogue, items, locations): (Cataloguer, _, _) = Default::default();
        let module = catalogue.module(image.path.clone());
        Self { image, chip, catalogue, items, stack: stack_top..stack_top, module, locations }
    }

    /// Records that the stack has grown down to `floor`. Start-up code may have put it into another memory.
    pub fn grow_stack(&mut self, floor: u64) {
        let memory = self.chip.memory_at(floor).map_or(floor..floor, |memory| memory.addresses());
        let is_same_memory = self
            .chip
            .memory
            .iter()
            .any(|it| it.address == memory.end && it.addresses().contains(&(self.stack.end - 1)));
        let is_known = floor <= self.stack.end && (self.stack.end <= memory.end || is_same_memory);
        self.stack = floor..if is_known { self.stack.end } else { memory.end };
    }

    pub fn location(&self, address: u64) -> Location {
        let mut location = self.module.code_at(address).location;
        if let (None, Ok(symbol)) = (&location.file, self.image.symbol_at(address)) {
            location.function = self.image.symbols[symbol].name.clone();
        }
        location
    }

    fn location_id(&mut self, address: u64) -> LocationId {
        let known = self.locations.get(&address).copied();
        let id = known.unwrap_or_else(|| self.catalogue.location(self.location(address)));
        *self.locations.entry(address).or_insert(id)
    }

    fn owner(&mut self, address: u64) -> Owner {
        let image = self.image;
        let (data, item, addresses) = match image.symbol_at(address) {
            Ok(index) => {
                let Symbol { name, addresses, content, .. } = &image.symbols[index];
                let origin = match content {
                    Content::Code => {
                        Origin::Code { address: addresses.start, location: self.location_id(addresses.start) }
                    }
                    Content::Data => Origin::Static { module: image.path.clone(), address: addresses.start },
                };
                let data = self.catalogue.data(origin, || (name.clone(), addresses.end - addresses.start));
                (data, Some(Item::Symbol(index)), addresses.clone())
            }
            Err(gap) if self.stack.contains(&address) => {
                (self.stack_data(), Some(Item::Stack), gap.start.max(self.stack.start)..gap.end.min(self.stack.end))
            }
            Err(gap) => {
                let (name, mut addresses) = match (image.section_at(address), self.chip.memory_at(address)) {
                    (Some(section), _) => (format!("(unnamed data in {})", section.name), section.addresses.clone()),
                    (None, Some(memory)) if memory.kind == MemoryKind::Device => {
                        ("(peripherals)".into(), memory.addresses())
                    }
                    (None, Some(memory)) => {
                        (format!("(other memory in {})", memory.name), address & !255..(address | 255) + 1)
                    }
                    (None, None) => ("(other memory)".into(), address..address + 1),
                };
                match address < self.stack.start {
                    true => addresses.end = addresses.end.min(self.stack.start),
                    false => addresses.start = addresses.start.max(self.stack.end),
                }
                let data = self.catalogue.data(Origin::Area(name.clone()), || (name, 0));
                (data, None, gap.start.max(addresses.start)..gap.end.min(addresses.end))
            }
        };
        self.items.extend(item.map(|item| (data, item)));
        Owner { data, item, addresses }
    }

    pub fn stack_data(&mut self) -> DataId {
        self.catalogue.data(Origin::Stack, || ("(stack)".into(), 0))
    }
}

/// What an instruction accessed last. It usually accesses the same data again, which then needs no search.
#[derive(Clone, Copy, Default)]
struct Shortcut {
    first: u32,
    length: u32,
    distance: i64,
    accessor: Accessor,
    /// The kind and the size of the access, and the floor of the stack at the time.
    valid_for: Option<(AccessKind, u32, u32)>,
}

struct Fetch {
    /// The address of the instruction that needs it.
    pc: u32,
    address: u64,
    accessor: Accessor,
}

/// How one block runs in one layout.
struct Plan {
    start: u32,
    fetches: Vec<Fetch>,
    /// The site of each instruction.
    sites: Vec<SiteId>,
    /// An entry for every two bytes of the block.
    shortcuts: Vec<Shortcut>,
}

/// The firmware in one layout, on a machine of its own.
pub struct Model<'s> {
    pub profiler: Profiler<'s>,
    machine: &'s Machine,
    layout: Layout,
    plans: Vec<Plan>,
    /// The last few shortcuts of each instruction, for those that go back and forth between several pieces of data.
    earlier_shortcuts: FxHashMap<u32, Vec<Shortcut>>,
    /// The block that is running, and how many of its fetches have been made.
    current: usize,
    fetched: usize,
}

impl<'s> Model<'s> {
    pub fn new(profiler: Profiler<'s>, machine: &'s Machine, layout: Layout) -> Self {
        Self {
            profiler,
            machine,
            layout,
            plans: Vec::new(),
            earlier_shortcuts: FxHashMap::default(),
            current: 0,
            fetched: 0,
        }
    }

    /// Adds the next block. Code is fetched a line at a time, starting afresh at each block.
    pub fn define(&mut self, instructions: &[Range<u32>], atlas: &mut Atlas<'_>) {
        let (mut fetches, mut sites, mut fetched_end) = (Vec::new(), Vec::new(), 0);
        for instruction in instructions {
            let (pc, owner) = (instruction.start, atlas.owner(instruction.start.into()));
            let site = self.profiler.site(atlas.location_id(pc.into()), owner.data);
            let start = u64::from(pc).wrapping_add_signed(self.layout.distance(owner.item, pc.into()));
            let is_cached =
                self.machine.memory.iter().any(|region| region.contains(start) && region.caching.is_cached());
            let cache = self.machine.instruction_cache.as_ref().unwrap_or(&self.machine.levels[0]);
            let unit = if is_cached { cache.config.line_bytes() } else { BUS_BYTES };
            fetched_end = fetched_end.max(start - start % unit);
            while fetched_end < start + instruction.len() as u64 {
                fetches.push(Fetch { pc, address: fetched_end, accessor: Accessor::fetching(site, unit as u32) });
                fetched_end += unit;
            }
            sites.push(site);
        }
        let [start, end] = [instructions.first().map_or(0, |it| it.start), instructions.last().map_or(0, |it| it.end)];
        self.plans.push(Plan {
            start,
            fetches,
            sites,
            shortcuts: vec![Shortcut::default(); (end - start) as usize / 2],
        });
    }

    /// Ends the block that is running, and starts another.
    #[inline]
    pub fn enter(&mut self, block: usize) {
        (self.current, self.fetched) = (block, 0);
    }

    /// Fetches what the running block needs for its instructions up to the one at `pc`.
    #[inline]
    pub fn fetch_up_to(&mut self, pc: u32) {
        let fetches = self.plans.get(self.current).map_or(&[][..], |plan| &plan.fetches);
        while let Some(fetch) = fetches.get(self.fetched).filter(|fetch| fetch.pc <= pc) {
            self.profiler.access(&fetch.accessor, fetch.address);
            self.fetched += 1;
        }
    }

    #[inline]
    pub fn access(&mut self, access @ Access { address, pc, .. }: Access, atlas: &mut Atlas<'_>) {
        self.fetch_up_to(pc);
        let Some(plan) = self.plans.get_mut(self.current) else { return };
        let Some(shortcut) = plan.shortcuts.get_mut(pc.wrapping_sub(plan.start) as usize / 2) else { return };
        let stack_floor = atlas.stack.start as u32;
        if !shortcut.covers(access, stack_floor) {
            let earlier = self.earlier_shortcuts.entry(pc).or_default();
            *shortcut = earlier.iter().copied().find(|it| it.covers(access, stack_floor)).unwrap_or_else(|| {
                earlier.truncate(EARLIER_SHORTCUTS - 1);
                earlier.insert(0, Shortcut::new(access, &self.layout, atlas, &mut self.profiler));
                earlier[0]
            });
        }
        self.profiler.access(&shortcut.accessor, u64::from(address).wrapping_add_signed(shortcut.distance));
    }

    /// Counts `runs` runs of the first `length` instructions of a block.
    pub fn count_instructions(&mut self, block: usize, length: usize, runs: u64) {
        self.plans[block].sites[..length].iter().for_each(|&site| self.profiler.count_instructions(site, runs));
    }
}

impl Shortcut {
    #[inline(always)]
    fn covers(&self, Access { kind, address, bytes, .. }: Access, stack_floor: u32) -> bool {
        address.wrapping_sub(self.first) < self.length && self.valid_for == Some((kind, bytes, stack_floor))
    }

    #[inline(never)]
    fn new(
        Access { kind, address, bytes, pc }: Access,
        layout: &Layout,
        atlas: &mut Atlas<'_>,
        profiler: &mut Profiler<'_>,
    ) -> Self {
        let Owner { data, item, addresses } = atlas.owner(address.into());
        let site = profiler.site(atlas.location_id(pc.into()), data);
        Self {
            first: addresses.start as u32,
            length: addresses.end.saturating_sub(addresses.start).min(u32::MAX.into()) as u32,
            distance: layout.distance(item, address.into()),
            accessor: Accessor::new(
                site,
                Block::starting_at(if item.is_some() { addresses.start } else { 0 }),
                kind,
                bytes,
            ),
            valid_for: Some((kind, bytes, atlas.stack.start as u32)),
        }
    }
}
