//! A snoop filter: a table that tells when an access can't concern any other core.
//!
//! Keeping cores coherent means looking into the other cores' caches, which can only be done in lockstep. But most lines
//! are used by one core, or are only read. So a table, indexed by a hash of the block, records which core may hold a
//! block and which may have written it. The table errs only on the safe side, as evictions aren't recorded and blocks may
//! share an entry. It is rebuilt from the caches once it has raised enough alarms to pay for that.

/// With this many entries for each block that the caches hold, few blocks share an entry.
const SPARSENESS: usize = 32;
/// An alarm takes about as long as adding this many blocks to a new table.
const BLOCKS_PER_ALARM: usize = 2;

/// Nobody, one core, or several.
#[derive(Clone, Copy, PartialEq, Eq, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Cores(u8);

impl Cores {
    pub const NONE: Self = Self(0);
    pub const SEVERAL: Self = Self(u8::MAX);

    pub fn only(core: usize) -> Self {
        Self(core as u8 + 1)
    }

    /// Adds some cores, and returns whether those are now the only ones.
    #[inline(always)]
    fn join(&mut self, other: Self) -> bool {
        let is_alone = *self == Self::NONE || *self == other;
        *self = if is_alone { other } else { Self::SEVERAL };
        is_alone
    }
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Entry {
    holders: Cores,
    /// The cores that may have the block dirty, or may have taken it from another core.
    writers: Cores,
}

/// A block, and the cores that use it.
pub(super) struct Holding {
    pub address: u64,
    pub holders: Cores,
    pub writers: Cores,
}

pub(super) struct Holders {
    entries: Vec<Entry>,
    index_mask: usize,
    block_shift: u32,
    /// Each table hashes in its own way, so blocks that have shared an entry by chance are parted by a rebuild.
    multiplier: u64,
    current_core: Cores,
    /// The alarms that are left until the table should be rebuilt.
    alarms_left: usize,
}

impl Holders {
    pub fn new(holdings: &[Holding], block_shift: u32, current_core: usize, previous: Option<&Self>) -> Self {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let multiplier = previous.map_or(1, |table| table.multiplier).wrapping_mul(GOLDEN_RATIO);
        let length = (SPARSENESS * holdings.len().max(1)).next_power_of_two();
        let (entries, index_mask) = (bytemuck::zeroed_vec(length), length - 1);
        let alarms_left = holdings.len() / BLOCKS_PER_ALARM + 1;
        let current_core = Cores::only(current_core);
        let mut table = Self { entries, index_mask, block_shift, multiplier, current_core, alarms_left };
        for holding in holdings {
            let entry = table.entry(holding.address);
            entry.holders.join(holding.holders);
            if holding.writers != Cores::NONE {
                entry.writers.join(holding.writers);
            }
        }
        table
    }

    #[inline(always)]
    fn entry(&mut self, address: u64) -> &mut Entry {
        // Neighbouring blocks get neighbouring entries, so the table is as kind to the host's caches as the program is.
        // Each 64 KiB, which is the longest block, starts at a place of its own. Otherwise the threads' stacks and heaps would
        // lie on top of each other.
        let start = (address >> 16).wrapping_mul(self.multiplier) >> 36;
        let index = (address >> self.block_shift).wrapping_add(start) as usize & self.index_mask;
        &mut self.entries[index]
    }

    pub fn switch_to_core(&mut self, core: usize) {
        self.current_core = Cores::only(core);
    }

    /// Records that the current core uses a block, and returns true if that is sure to concern no other core.
    #[inline(always)]
    pub fn claim(&mut self, address: u64, is_store: bool) -> bool {
        let core = self.current_core;
        let entry = self.entry(address);
        // A writer is a holder too, so the only holder has no other writer to fear.
        if entry.holders == core && (!is_store || entry.writers == core) {
            return true;
        }
        let is_only_holder = entry.holders.join(core);
        if is_store {
            entry.writers.join(core);
            is_only_holder
        } else {
            entry.writers == Cores::NONE || entry.writers == core
        }
    }

    pub fn count_alarm(&mut self) {
        self.alarms_left = self.alarms_left.saturating_sub(1);
    }

    pub fn is_due_for_rebuild(&self) -> bool {
        self.alarms_left == 0
    }
}
