//! The live blocks of one process's heap, by their addresses.

use rustc_hash::{FxHashMap, FxHashSet};
use tilewright_model::stream::DataId;

/// Allocators align nearly all their blocks to this many bytes.
const ALIGNMENT: u64 = 16;
/// A page has a slot for each aligned address in this many bytes.
const PAGE_BYTES: u64 = 1 << 14;
/// Longer blocks lie too far apart to be worth a page.
const MOST_BYTES_IN_SLOT: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapBlock {
    pub bytes: u64,
    pub data: DataId,
}

#[derive(Clone, Copy)]
struct SmallBlock {
    bytes: u16,
    data: DataId,
}

impl From<SmallBlock> for HeapBlock {
    fn from(SmallBlock { bytes, data }: SmallBlock) -> Self {
        Self { bytes: bytes.into(), data }
    }
}

type Page = [Option<SmallBlock>; (PAGE_BYTES / ALIGNMENT) as usize];

/// Small blocks are kept in the order of their addresses, which is as kind to the host's caches as the program is.
#[derive(Default)]
pub struct Heap {
    /// By their numbers.
    pages: FxHashMap<u64, Box<Page>>,
    others: FxHashMap<u64, HeapBlock>,
    /// The addresses of the blocks that `realloc` has been called for, until it returns.
    moving: FxHashSet<u64>,
}

fn position_in_page(address: u64) -> usize {
    (address % PAGE_BYTES / ALIGNMENT) as usize
}

impl Heap {
    /// Returns the block that has had this address until now, if its end wasn't seen.
    pub fn insert(&mut self, address: u64, block: HeapBlock) -> Option<HeapBlock> {
        let earlier = self.remove(address);
        if block.bytes <= MOST_BYTES_IN_SLOT && address.is_multiple_of(ALIGNMENT) {
            let page = self.pages.entry(address / PAGE_BYTES).or_insert_with(|| Box::new([None; _]));
            page[position_in_page(address)] = Some(SmallBlock { bytes: block.bytes as u16, data: block.data });
        } else {
            self.others.insert(address, block);
        }
        earlier
    }

    pub fn remove(&mut self, address: u64) -> Option<HeapBlock> {
        if !self.moving.is_empty() {
            self.moving.remove(&address);
        }
        let page = self.pages.get_mut(&(address / PAGE_BYTES)).filter(|_| address.is_multiple_of(ALIGNMENT));
        let small = page.and_then(|page| page[position_in_page(address)].take());
        small.map(HeapBlock::from).or_else(|| self.others.remove(&address))
    }

    /// Notes a call of `realloc`.
    pub fn start_move(&mut self, address: u64) {
        self.moving.insert(address);
    }

    /// Notes its return. The answer is false if another thread has been given the old block's address meanwhile.
    pub fn end_move(&mut self, address: u64) -> bool {
        self.moving.remove(&address)
    }

    /// Each block with its address, in no order.
    pub fn blocks(&self) -> impl Iterator<Item = (u64, HeapBlock)> {
        let small = self.pages.iter().flat_map(|(number, page)| {
            let addresses = (number * PAGE_BYTES..).step_by(ALIGNMENT as usize);
            addresses.zip(page.iter()).filter_map(|(address, block)| Some((address, (*block)?.into())))
        });
        small.chain(self.others.iter().map(|(&address, &block)| (address, block)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_map() {
        let (mut random, mut heap, mut map) = (fastrand::Rng::with_seed(1), Heap::default(), BTreeMap::new());
        for _ in 0..5000 {
            let address = PAGE_BYTES * random.u64(1..4) - 8 * random.u64(..6);
            if random.bool() {
                let block =
                    HeapBlock { bytes: random.u64(..2 * MOST_BYTES_IN_SLOT), data: DataId::new(random.usize(..9)) };
                assert_eq!(heap.insert(address, block), map.insert(address, block));
            } else {
                assert_eq!(heap.remove(address), map.remove(&address));
            }
        }
        assert_eq!(heap.blocks().collect::<BTreeMap<_, _>>(), map);
    }

    #[test]
    fn a_move_leaves_alone_the_block_that_has_taken_its_old_address() {
        let (mut heap, block) = (Heap::default(), HeapBlock { bytes: 32, data: DataId::new(0) });
        for address in [0x1000, 0x2000] {
            heap.insert(address, block);
            heap.start_move(address);
        }
        heap.insert(0x2000, block);
        assert_eq!([0x1000, 0x2000].map(|address| heap.end_move(address)), [true, false]);
    }
}
