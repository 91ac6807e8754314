//! Counts a recording by Cachegrind's rules, which shows how much of a difference from its counts is one of definition.
//!
//! Cachegrind leaves out prefetches, counts one miss at most for an access that straddles two lines, and counts each round
//! of a `rep` instruction.

use tilewright_recorder::{
    Access, AccessKind, Address, Block, BlockNumber, Event, Options, ProcessId, Program, Recording, ThreadId, Visitor,
};

use crate::Result;

/// This is the first level of [`CACHEGRIND`](crate::CACHEGRIND).
const LINE_BYTES: u64 = 64;
const SETS: usize = 64;
const WAYS: usize = 8;
/// Of the instructions whose addresses are computed, only the string instructions are this short.
const MOST_BYTES_OF_REP: u8 = 4;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub instructions: u64,
    pub misses: u64,
}

struct Cache {
    /// Each has its newest line first.
    sets: [[u64; WAYS]; SETS],
    counts: Counts,
}

impl Cache {
    fn access(&mut self, address: u64, bytes: u32) {
        let mut has_missed = false;
        for line in address / LINE_BYTES..address.saturating_add(bytes.into()).div_ceil(LINE_BYTES) {
            let set = &mut self.sets[line as usize % SETS];
            let way = set.iter().position(|&held| held == line);
            set.copy_within(..way.unwrap_or(WAYS - 1), 1);
            set[0] = line;
            has_missed |= way.is_none();
        }
        self.counts.misses += u64::from(has_missed);
    }
}

struct Counter {
    blocks: Vec<Option<Block>>,
    cache: Cache,
}

impl Visitor for Counter {
    fn switch_to(&mut self, _: ThreadId, _: ProcessId) {}

    fn define(&mut self, BlockNumber(number): BlockNumber, block: &Block) {
        self.blocks.resize(self.blocks.len().max(number as usize + 1), None);
        self.blocks[number as usize] = Some(block.clone());
    }

    fn run(&mut self, BlockNumber(number): BlockNumber, values: &[u64]) {
        let Some(block) = &self.blocks[number as usize] else { return };
        self.cache.counts.instructions += block.instructions.len() as u64;
        for &Access { address, bytes, .. } in block.accesses.iter().filter(|it| it.kind != AccessKind::Prefetch) {
            match address {
                Address::Fixed(address) => self.cache.access(address, bytes),
                Address::Supplied { index, displacement } => {
                    self.cache.access(values[usize::from(index)].wrapping_add_signed(displacement.into()), bytes);
                }
                Address::Computed => {}
            }
        }
    }

    fn computed_access(&mut self, BlockNumber(number): BlockNumber, access: usize, address: u64, bytes: u32) {
        let Some(Block { instructions, accesses, .. }) = &self.blocks[number as usize] else { return };
        let Access { instruction, bytes: element_bytes, .. } = accesses[access];
        if instructions[instruction].bytes > MOST_BYTES_OF_REP {
            return self.cache.access(address, bytes);
        }
        for offset in (0..u64::from(bytes)).step_by(element_bytes as usize) {
            self.cache.access(address + offset, element_bytes);
            self.cache.counts.instructions += u64::from(access + 1 == accesses.len());
        }
    }

    fn event(&mut self, _: Event) {}
}

pub fn recount(program: Program) -> Result<Counts> {
    let mut options = Options::default();
    options.fixed_addresses = true;
    let cache = Cache { sets: [[u64::MAX; WAYS]; SETS], counts: Counts::default() };
    let mut counter = Counter { blocks: Vec::new(), cache };
    let status = Recording::start(program, &options)?.finish(&mut counter)?;
    if status.success() { Ok(counter.cache.counts) } else { Err(status.to_string().into()) }
}
