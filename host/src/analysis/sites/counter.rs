//! Gathers accesses into batches, simulates each batch, and sums what it did by site.

use tilewright_core::cache::Slot;

use super::catalogue::{Accessor, Block, SiteId};
use super::outcome::{Counts, Outcome, Watcher};
use crate::analysis::Error;
use crate::machine::Machine;
use crate::machine::simulator::{BATCH, Simulator, Step};

pub(super) struct Counter<'s> {
    pub simulator: Simulator<'s, Watcher>,
    steps: [Step; BATCH],
    blocks: [Block; BATCH],
    length: usize,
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
    /// It passes `each` the batches that fill up. Blocks are kept only if `BLOCKS` is set.
    #[inline(always)]
    pub fn extend<'a, const BLOCKS: bool, R>(
        &mut self,
        records: &[R],
        read: impl Fn(&R) -> Option<(&'a Accessor, u64)>,
        mut each: impl FnMut(Batch<'_>),
    ) -> usize {
        let mut done = 0;
        loop {
            let (Watcher { sites, .. }, line_bytes) = (&mut self.simulator.observer, self.line_bytes);
            // With slices of one length, a single counter serves the whole loop.
            let count = (self.room - self.length).min(records.len() - done);
            let free = self.length..self.length + count;
            let (steps, sites, blocks) =
                (&mut self.steps[free.clone()], &mut sites[free.clone()], &mut self.blocks[free]);
            let (run, mut added) = (&records[done..done + count], 0);
            while added < count
                && let Some((accessor, address)) = read(&run[added])
            {
                if (address as u32 | line_bytes.wrapping_neg()).checked_add(accessor.bytes.wrapping_sub(1)).is_none() {
                    break;
                }
                let step = &mut steps[added];
                (step.address, step.bytes, step.operation, sites[added]) =
                    (address, accessor.bytes, accessor.operation, accessor.site);
                if BLOCKS {
                    blocks[added] = accessor.block;
                }
                added += 1;
            }
            (self.length, done) = (self.length + added, done + added);
            let Some((accessor, address)) = records.get(done).and_then(&read) else { return done };
            self.push(accessor, address, &mut each);
            done += 1;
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
        let ends_warm_up = was_warming_up && self.simulator.warm_up_left().is_none();
        let Watcher { counts, sites, outcomes, .. } = &mut self.simulator.observer;
        sites[..length].iter().for_each(|site| counts[site.index()].accesses += 1);
        if ends_warm_up {
            counts.fill(Counts::default());
        }
        let (steps, blocks) = (&self.steps[..length], &self.blocks[..length]);
        each(Batch { steps, sites: &sites[..length], blocks, outcomes: &mut outcomes[..length], ends_warm_up });
    }
}
