//! The address space of one process: which data, and which file's code, lies where.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::symbols::Module;
use crate::analysis::sites::DataId;

/// Heap blocks below this size are kept in a shadow of the heap, and larger ones by their ranges.
const LARGE_BLOCK: u64 = 4096;
/// Allocators align their blocks to this many bytes, so no two blocks share a granule.
const GRANULE: u64 = 16;
const PAGE: u64 = 1 << 16;
type ShadowPage = [Option<DataId>; (PAGE / GRANULE) as usize];

#[derive(Clone)]
pub enum Owner {
    Data(DataId),
    Module { module: Rc<Module>, bias: u64 },
}

#[derive(Clone)]
struct Mapping {
    end: u64,
    owner: Owner,
}

#[derive(Clone, Copy)]
pub struct HeapBlock {
    pub bytes: u64,
    pub data: DataId,
    pub time: u64,
}

impl HeapBlock {
    pub fn is_large(&self) -> bool {
        self.bytes >= LARGE_BLOCK
    }
}

#[derive(Clone, Default)]
pub struct Space {
    /// Large heap blocks, stacks and modules, by their first address. They don't overlap.
    mappings: BTreeMap<u64, Mapping>,
    /// The data of each granule of the small heap blocks.
    shadow: FxHashMap<u64, Box<ShadowPage>>,
    heap: FxHashMap<u64, HeapBlock>,
}

impl Space {
    /// Maps a range, in place of whatever overlaps it.
    pub fn map(&mut self, addresses: Range<u64>, owner: Owner) {
        if addresses.is_empty() {
            return;
        }
        while let Some((&start, mapping)) = self.mappings.range(..addresses.end).next_back()
            && mapping.end > addresses.start
        {
            self.mappings.remove(&start);
        }
        self.mappings.insert(addresses.start, Mapping { end: addresses.end, owner });
    }

    /// The mapping that holds `address`. If there is none, the range has only addresses that nothing holds.
    pub fn mapping_at(&self, address: u64) -> (Range<u64>, Option<&Owner>) {
        let before = self.mappings.range(..=address).next_back();
        if let Some((&start, Mapping { end, owner })) = before.filter(|(_, mapping)| address < mapping.end) {
            return (start..*end, Some(owner));
        }
        let unit = if self.shadow.contains_key(&(address / PAGE)) { 1 } else { PAGE };
        let start = before.map_or(0, |(_, mapping)| mapping.end).max(address / unit * unit);
        let end = self.mappings.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
        (start..end.min((address | (unit - 1)).saturating_add(1)), None)
    }

    #[inline(always)]
    pub fn small_block_at(&self, address: u64) -> Option<DataId> {
        self.shadow.get(&(address / PAGE))?[(address % PAGE / GRANULE) as usize]
    }

    pub fn heap_block(&self, address: u64) -> Option<HeapBlock> {
        self.heap.get(&address).copied()
    }

    pub fn heap_blocks(&self) -> impl Iterator<Item = &HeapBlock> {
        self.heap.values()
    }

    /// Adds a block. Returns whether that can change the owner of a range that `mapping_at` has returned.
    pub fn allocate(&mut self, address: u64, block: HeapBlock) -> bool {
        self.heap.insert(address, block);
        if block.is_large() {
            self.map(address..address + block.bytes, Owner::Data(block.data));
            return true;
        }
        let pages = self.shadow.len();
        self.shade(address, block.bytes, Some(block.data));
        self.shadow.len() > pages
    }

    pub fn free(&mut self, address: u64) {
        match self.heap.remove(&address) {
            Some(block) if block.is_large() => _ = self.mappings.remove(&address),
            Some(block) => self.shade(address, block.bytes, None),
            None => {}
        }
    }

    fn shade(&mut self, mut address: u64, bytes: u64, data: Option<DataId>) {
        let end = address + bytes;
        while address < end {
            let last = (end - 1).min(address | (PAGE - 1));
            let page = self.shadow.entry(address / PAGE).or_insert_with(|| Box::new([None; _]));
            page[(address % PAGE / GRANULE) as usize..=(last % PAGE / GRANULE) as usize].fill(data);
            address = last + 1;
        }
    }
}
