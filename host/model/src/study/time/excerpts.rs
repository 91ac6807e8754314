//! Keeps short, evenly spaced excerpts of a run, with every instruction and every address.
//!
//! They are spaced by a rough measure of time, so that a slow loop has its share of them however few its instructions are.

use std::ops::Range;

use crate::attribute::Holder;
use crate::stream::{Accessor, Address, Block, BlockId, Counting, Dataflow, Exit, Instruction, OWN_ADDRESS, Values};

/// An excerpt is several times as long as a core can look ahead.
const INSTRUCTIONS: usize = 2048;
const MOST_EXCERPTS: usize = 128;
/// A run that has had this many halvings is long enough to pay for the study of more excerpts.
const HALVINGS_OF_LONG_RUN: u32 = 6;
const MOST_EXCERPTS_OF_LONG_RUN: usize = 512;
/// The time from one excerpt to the next, until there are too many.
const FIRST_GAP: u64 = 1 << 17;
/// An execution has a word for its block, and one for each of its values.
const WORDS_BETWEEN_LOOKS: isize = 1 << 14;
/// Each execution counts as this many words if its source doesn't tell.
const USUAL_WORDS: usize = 4;
const MOST_BLOCKS_OF_OTHERS: usize = 1 << 16;

pub(super) struct KnownBlock {
    pub instructions: Range<usize>,
    pub accesses: Range<usize>,
    pub exit: Exit,
}

#[derive(Default)]
pub(super) struct Excerpt {
    pub blocks: Vec<BlockId>,
    /// An entry for each access of each of the blocks.
    pub addresses: Vec<(u64, Holder)>,
    instructions: usize,
    /// Other cores' turns are left out.
    core: usize,
    blocks_of_others: usize,
}

#[derive(Default)]
pub(crate) struct Excerpts {
    pub(super) blocks: Vec<KnownBlock>,
    pub(super) instructions: Vec<(Instruction, Dataflow)>,
    pub(super) accesses: Vec<(Accessor, Address)>,
    pub(super) full: Vec<Excerpt>,
    open: Excerpt,
    /// The time at which the open excerpt starts.
    due: u64,
    halvings: u32,
    /// The time is looked at only after this many more words. So the excerpts don't depend on how a source groups its blocks.
    words_to_pass: isize,
}

impl Excerpts {
    /// Every block must be given, in the order of their numbers.
    pub fn define(&mut self, block: &Block) {
        let (first_instruction, first_access) = (self.instructions.len(), self.accesses.len());
        let described: usize = block.dataflow.iter().map(|flow| usize::from(flow.accesses)).sum();
        if block.dataflow.len() == block.instructions.len() && described == block.accesses.len() {
            self.instructions.extend(block.instructions.iter().copied().zip(block.dataflow.iter().copied()));
            self.accesses.extend(&block.accesses);
        }
        self.blocks.push(KnownBlock {
            instructions: first_instruction..self.instructions.len(),
            accesses: first_access..self.accesses.len(),
            exit: block.exit,
        });
    }

    /// Whether the source tells the dependences of its instructions, without which there are no excerpts.
    pub fn are_taken(&self) -> bool {
        !self.instructions.is_empty()
    }

    /// Counts a block that is about to run. Returns whether it is time to ask [`wants`](Self::wants).
    #[inline(always)]
    pub fn pass_block(&mut self) -> bool {
        self.pass(USUAL_WORDS)
    }

    /// Does the same for an execution of so many words.
    #[inline(always)]
    pub fn pass(&mut self, words: usize) -> bool {
        let is_due = self.words_to_pass <= 0;
        self.words_to_pass -= words as isize;
        is_due
    }

    /// No execution that starts within this many words is due.
    #[inline(always)]
    pub fn words_to_pass(&self) -> usize {
        self.words_to_pass.max(0) as usize
    }

    /// Whether the block that is about to run belongs in an excerpt.
    pub fn wants(&mut self, core: usize, time: u64, counting: Counting) -> bool {
        if time < self.due || !self.are_taken() || counting == Counting::Off {
            self.words_to_pass = if counting == Counting::Off { WORDS_BETWEEN_LOOKS / 16 } else { WORDS_BETWEEN_LOOKS };
            return false;
        }
        self.open.blocks_of_others += usize::from(self.open.core != core);
        // The excerpt's thread may have ended, or may be waiting.
        if self.open.blocks.is_empty() || self.open.blocks_of_others > MOST_BLOCKS_OF_OTHERS {
            self.open = Excerpt { core, ..Excerpt::default() };
        }
        self.open.core == core
    }

    fn gap(&self) -> u64 {
        FIRST_GAP << self.halvings
    }

    /// Adds the execution of a block.
    pub fn add(&mut self, id: BlockId, values: impl Values, time: u64, mut holder_of: impl FnMut(u64) -> Holder) {
        let Some(block) = self.blocks.get(id.0 as usize) else { return };
        for &(_, address) in &self.accesses[block.accesses.clone()] {
            let address = match address {
                Address::Fixed(address) => address,
                Address::Supplied { index, displacement } => {
                    values.at(index as u8).wrapping_add_signed(displacement.into())
                }
            };
            self.open.addresses.push((address & OWN_ADDRESS, holder_of(address & OWN_ADDRESS)));
        }
        self.open.blocks.push(id);
        self.open.instructions += block.instructions.len().max(1);
        if self.open.instructions < INSTRUCTIONS {
            return;
        }
        self.full.push(std::mem::take(&mut self.open));
        let most = if self.halvings < HALVINGS_OF_LONG_RUN { MOST_EXCERPTS } else { MOST_EXCERPTS_OF_LONG_RUN };
        if self.full.len() == most {
            // Dropping every other excerpt doubles their spacing, so they cover a run of any length.
            let mut is_kept = [false, true].into_iter().cycle();
            self.full.retain(|_| is_kept.next() == Some(true));
            self.halvings += 1;
        }
        self.due = time + self.gap();
    }
}
