//! Gathers accesses into batches, simulates each batch, and sums what it did by site.

use tilewright_core::cache::Slot;

use super::catalogue::{Accessor, Block, SiteId};
use super::outcome::{Counts, Outcome, Watcher};
use crate::analysis::Error;
use crate::machine::Machine;
use crate::machine::simulator::{BATCH, Operation, Repeats, Simulator, Step};

/// One line in this many is sampled. A batch has every access to such a line, and may lack the repeats of any other.
pub(super) const SAMPLING: u64 = 64;

/// `one_in` is a power of two. Multiplying by the golden ratio spreads the lines of any stride evenly.
#[inline(always)]
pub(super) fn is_sampled(line: u64, one_in: u64) -> bool {
    line.wrapping_mul(0x9e37_79b9_7f4a_7c15) <= u64::MAX >> one_in.ilog2()
}

pub(super) struct Counter<'s> {
    pub simulator: Simulator<'s, Watcher>,
    steps: [Step; BATCH],
    blocks: [Block; BATCH],
    length: usize,
    repeats: Repeats,
    /// The batch is full at this length, which is less than `BATCH` only where the warm-up ends.
    room: usize,
    line_bytes: u32,
}

/// A batch that has been simulated. Each slice has an entry for each access.
pub(super) struct Batch<'a> {
    pub steps: &'a [Step],
    pub sites: &'a [SiteId],
    pub blocks: &'a [Block],
    pub outcomes: &'a mut [Outcome],
    pub ends_warm_up: bool,
}

impl<'s> Counter<'s> {
    pub fn new(machine: &Machine, slots: &'s mut [Slot], watcher: Watcher) -> Result<Self, Error> {
        let mut counter = Self {
            simulator: Simulator::new(machine, slots, watcher)?,
            steps: std::array::from_fn(|origin| Step { origin: origin as u16, ..Step::EMPTY }),
            blocks: [Block::default(); BATCH],
            length: 0,
            repeats: Repeats::new(machine),
            room: 0,
            line_bytes: machine.levels[0].config.line_bytes() as u32,
        };
        counter.measure_room();
        Ok(counter)
    }

    fn measure_room(&mut self) {
        self.room = self.simulator.warm_up_left().map_or(BATCH, |left| left.min(BATCH as u64) as usize);
    }

    pub fn counts(&mut self) -> &mut Vec<Counts> {
        &mut self.simulator.observer.counts
    }

    /// Adds the records at the front for which `read` gives an accessor and an address, and returns how many it added.
    /// It passes `each` the batches that fill up. Blocks and samples are kept only if `CAUSES` is set.
    #[inline(always)]
    pub fn extend<'a, const CAUSES: bool, R>(
        &mut self,
        records: &[R],
        read: impl Fn(&R) -> Option<(&'a Accessor, u64)>,
        mut each: impl FnMut(Batch<'_>),
    ) -> usize {
        let mut rest = records;
        loop {
            if self.simulator.runs_batches {
                let (Watcher { counts, sites, .. }, line_bytes) = (&mut self.simulator.observer, self.line_bytes);
                let (counts, mut length, waiting) = (&mut counts[..], self.length, rest.len());
                while let [record, later @ ..] = rest
                    && let Some((accessor, address)) = read(record)
                    && (address as u32 & (line_bytes - 1)) + accessor.bytes <= line_bytes
                    && length < BATCH
                {
                    // Without the causes, simulating a repeat costs no more than finding it.
                    if !CAUSES || self.repeats.admits(accessor.operation, address, |line| !is_sampled(line, SAMPLING)) {
                        let step = &mut self.steps[length];
                        (step.address, step.bytes, step.operation) = (address, accessor.bytes, accessor.operation);
                        sites[length] = accessor.site;
                        if CAUSES {
                            self.blocks[length] = accessor.block;
                        }
                        length += 1;
                    }
                    counts[accessor.site.index()].accesses += 1;
                    rest = later;
                }
                self.simulator.count_repeats((waiting - rest.len() - (length - self.length)) as u64);
                self.length = length;
            }
            let Some((accessor, address)) = rest.first().and_then(&read) else { return records.len() - rest.len() };
            self.push(accessor, address, &mut each);
            rest = &rest[1..];
        }
    }

    /// Adds an access of any length. Each line that it touches may miss for a reason of its own.
    #[inline(never)]
    pub fn push(
        &mut self,
        &Accessor { site, block, operation, mut bytes }: &Accessor,
        mut address: u64,
        each: &mut impl FnMut(Batch<'_>),
    ) {
        while bytes > 0 {
            if self.length == self.room {
                self.flush(&mut *each);
            }
            let (length, part) = (self.length, bytes.min(self.line_bytes - (address as u32 & (self.line_bytes - 1))));
            self.steps[length] = Step { address, bytes: part, operation, ..self.steps[length] };
            if self.simulator.runs_batches {
                self.repeats.admits(operation, address, |line| !is_sampled(line, SAMPLING));
            }
            self.counts()[site.index()].accesses += u64::from(operation != Operation::Fetch);
            (self.simulator.observer.sites[length], self.blocks[length]) = (site, block);
            (self.length, address, bytes) = (length + 1, address.wrapping_add(part.into()), bytes - part);
        }
    }

    /// Simulates the accesses that are waiting.
    pub fn flush(&mut self, each: impl FnOnce(Batch<'_>)) {
        let (length, was_warming_up) = (std::mem::take(&mut self.length), self.simulator.warm_up_left().is_some());
        if length == 0 {
            return;
        }
        self.simulator.run(&self.steps[..length]);
        self.measure_room();
        // The study of causes must see every line that is in use now and then, to know that it still is.
        self.repeats.forget();
        let ends_warm_up = was_warming_up && self.simulator.warm_up_left().is_none();
        let Watcher { counts, sites, outcomes, .. } = &mut self.simulator.observer;
        if ends_warm_up {
            counts.fill(Counts::default());
        }
        let (steps, blocks) = (&self.steps[..length], &self.blocks[..length]);
        each(Batch { steps, sites: &sites[..length], blocks, outcomes: &mut outcomes[..length], ends_warm_up });
    }
}
