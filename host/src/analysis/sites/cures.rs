//! Tries a change of addresses on stretches of the run, to see whether it would cure some misses.

use rustc_hash::FxHashMap;
use tilewright_core::cache::Slot;

use super::catalogue::{Accessor, Block, DataId, SiteId};
use super::counter::Counter;
use super::outcome::{Counts, Watcher};
use super::windows::Kept;
use crate::analysis::Error;
use crate::machine::Machine;
use crate::machine::simulator::slots_needed;

/// Moved data goes this far away, where it meets no other, and keeps its place within every cache.
const FAR_AWAY: u64 = 1 << 46;
const ADDRESS_MASK: u64 = (1 << 48) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cure {
    /// Adds `pad` bytes after every `row` bytes of an array that starts at `start`.
    PadRows { start: u64, row: u64, pad: u64 },
    /// Starts each array `step` bytes further into its page than the one before.
    Stagger { step: u64 },
    /// Gives every `element` bytes a line of `line` bytes to themselves.
    Separate { element: u64, line: u64 },
}

/// A cure that helped, and the misses that are predicted to remain with it.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub cure: Cure,
    pub misses_left: u64,
}

/// Some windows of a run, and the data in them that a cure is for.
pub(super) struct Rehearsal<'a> {
    pub machine: &'a Machine,
    pub windows: Vec<&'a [Kept]>,
    /// The data of each site.
    pub data_of: &'a [DataId],
}

/// The counts of the data that a cure is for, and of all.
#[derive(Default)]
struct Replayed {
    chosen: Counts,
    all: Counts,
}

impl Rehearsal<'_> {
    pub fn data(&self, kept: &Kept) -> DataId {
        self.data_of[kept.site.index()]
    }

    /// Tries a cure on `data`, which has `misses` at `level` in the whole run. The cure must save a fifth of those, and
    /// must not make the windows as a whole any slower.
    pub fn try_cure(&self, cure: Cure, data: &[DataId], level: usize, misses: u64) -> Result<Option<Trial>, Error> {
        let [before, after] = [self.replay(None, data)?, self.replay(Some(cure), data)?];
        let [had, has] = [&before, &after].map(|replayed| replayed.chosen.misses[level]);
        let helps = 5 * has <= 4 * had && after.all.estimated_stall_cycles < before.all.estimated_stall_cycles;
        Ok(helps.then(|| Trial { cure, misses_left: (misses as f64 * has as f64 / had.max(1) as f64) as u64 }))
    }

    fn replay(&self, cure: Option<Cure>, data: &[DataId]) -> Result<Replayed, Error> {
        let cores = self.windows.iter().copied().flatten().map(|kept| usize::from(kept.core) + 1).max().unwrap_or(1);
        // Moved data leaves the memory map, and must cost there what it did before.
        let address =
            self.windows.iter().copied().flatten().find(|kept| data.contains(&self.data(kept))).map(|it| it.address);
        let home = self.machine.memory.iter().find(|region| address.is_some_and(|address| region.contains(address)));
        let memory_latency = home.map_or(self.machine.memory_latency, |region| region.miss_cycles);
        let machine = Machine { warm_up: 0, cores, memory_latency, ..self.machine.clone() };
        let (mut slots, mut replayed) = (vec![Slot::EMPTY; slots_needed(&machine)], Replayed::default());
        let mut arrays = FxHashMap::default();
        for window in &self.windows {
            let (mut counter, mut core) = (Counter::new(&machine, &mut slots, Watcher::new(&machine, false))?, 0);
            // The chosen data counts as site 1, and all other as site 0.
            *counter.counts() = vec![Counts::default(); 2];
            for (position, kept) in window.iter().enumerate() {
                if kept.core != core || position == window.len() / 4 {
                    counter.flush(|_| {});
                    core = kept.core;
                    counter.simulator.switch_to_core(core.into())?;
                }
                // The start of a window only warms the caches up.
                if position == window.len() / 4 {
                    counter.counts().fill(Counts::default());
                }
                let is_chosen = data.contains(&self.data(kept));
                let address = match cure.filter(|_| is_chosen) {
                    None => kept.address,
                    Some(Cure::PadRows { start, row, pad }) => {
                        let rows = ((kept.address & ADDRESS_MASK) as i64 - start as i64).div_euclid(row as i64);
                        kept.address.wrapping_add_signed(rows * pad as i64).wrapping_add(FAR_AWAY)
                    }
                    Some(Cure::Stagger { step }) => {
                        let count = arrays.len() as u64;
                        let number = 1 + *arrays.entry((self.data(kept), kept.block)).or_insert(count);
                        kept.address.wrapping_add(number * (step + (FAR_AWAY >> 8)))
                    }
                    Some(Cure::Separate { element, line }) => {
                        let spread = (kept.address / element).wrapping_mul(element.next_multiple_of(line));
                        spread.wrapping_add(kept.address % element + FAR_AWAY)
                    }
                };
                let accessor =
                    Accessor::new(SiteId(is_chosen.into()), Block::default(), kept.kind(), kept.bytes.into());
                counter.push(&accessor, address, &mut |_| {});
            }
            counter.flush(|_| {});
            counter.counts().iter().for_each(|&counts| replayed.all += counts);
            replayed.chosen += counter.counts()[1];
        }
        Ok(replayed)
    }
}
