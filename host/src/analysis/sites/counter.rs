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
    filter: Filter,
    /// The repeats that have been kept out of this batch.
    dropped: usize,
    /// The batch is full at this length, which is less than `BATCH` only where the warm-up ends.
    room: usize,
    line_bytes: u32,
}

/// How repeats are kept out of a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Filter {
    /// Pages are compared as well as lines, and the study of causes gets its samples and blocks.
    Thorough,
    /// Only lines are compared.
    Lines,
    /// Lately there were too few repeats to pay for finding them, so this many batches take every access.
    Resting(u32),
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
        let is_thorough = watcher.needs_outcomes || !machine.tlbs.is_empty();
        let mut counter = Self {
            simulator: Simulator::new(machine, slots, watcher)?,
            steps: std::array::from_fn(|origin| Step { origin: origin as u16, ..Step::EMPTY }),
            blocks: [Block::default(); BATCH],
            length: 0,
            repeats: Repeats::new(machine),
            filter: if is_thorough { Filter::Thorough } else { Filter::Lines },
            dropped: 0,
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
    /// It passes `each` the batches that fill up.
    #[inline(always)]
    pub fn extend<'a, R>(
        &mut self,
        records: &[R],
        read: impl Fn(&R) -> Option<(&'a Accessor, u64)> + Copy,
        mut each: impl FnMut(Batch<'_>),
    ) -> usize {
        let mut rest = records;
        loop {
            let taken = match self.filter {
                _ if !self.simulator.runs_batches => 0,
                Filter::Thorough => self.fill::<true, R>(rest, read, |repeats, operation, address| {
                    repeats.admits::<true>(operation, address, |line| !is_sampled(line, SAMPLING))
                }),
                Filter::Lines => self.fill::<false, R>(rest, read, |repeats, operation, address| {
                    repeats.admits::<false>(operation, address, |_| true)
                }),
                Filter::Resting(_) => self.fill::<false, R>(rest, read, |_, _, _| true),
            };
            rest = &rest[taken..];
            let Some((accessor, address)) = rest.first().and_then(read) else { return records.len() - rest.len() };
            self.push(accessor, address, &mut each);
            rest = &rest[1..];
        }
    }

    /// The usual case of `extend`, which stops at a full batch and at an access that straddles two lines.
    #[inline(never)]
    fn fill<'a, const BLOCKS: bool, R>(
        &mut self,
        records: &[R],
        read: impl Fn(&R) -> Option<(&'a Accessor, u64)>,
        admits: impl Fn(&mut Repeats, Operation, u64) -> bool,
    ) -> usize {
        let (Watcher { counts, sites, .. }, offset_mask) = (&mut self.simulator.observer, self.line_bytes - 1);
        let (counts, mut length, mut rest) = (&mut counts[..], self.length, records);
        while let [record, later @ ..] = rest
            && let Some((accessor, address)) = read(record)
            && accessor.bytes.wrapping_sub(1) <= !address as u32 & offset_mask
            && length < BATCH
        {
            if admits(&mut self.repeats, accessor.operation, address) {
                let step = &mut self.steps[length];
                (step.address, step.bytes, step.operation) = (address, accessor.bytes, accessor.operation);
                sites[length] = accessor.site;
                if BLOCKS {
                    self.blocks[length] = accessor.block;
                }
                length += 1;
            }
            counts[accessor.site.index()].accesses += 1;
            rest = later;
        }
        let taken = records.len() - rest.len();
        let dropped = taken - (length - self.length);
        self.simulator.count_repeats(dropped as u64);
        (self.length, self.dropped) = (length, self.dropped + dropped);
        taken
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
                self.repeats.admits::<true>(operation, address, |line| !is_sampled(line, SAMPLING));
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
        self.filter = match (self.filter, std::mem::take(&mut self.dropped)) {
            (Filter::Lines, dropped) if dropped < length => Filter::Resting(32),
            (Filter::Resting(0), _) => Filter::Lines,
            (Filter::Resting(batches), _) => Filter::Resting(batches - 1),
            (filter, _) => filter,
        };
        let ends_warm_up = was_warming_up && self.simulator.warm_up_left().is_none();
        let Watcher { counts, sites, outcomes, .. } = &mut self.simulator.observer;
        if ends_warm_up {
            counts.fill(Counts::default());
        }
        let (steps, blocks) = (&self.steps[..length], &self.blocks[..length]);
        each(Batch { steps, sites: &sites[..length], blocks, outcomes: &mut outcomes[..length], ends_warm_up });
    }
}
