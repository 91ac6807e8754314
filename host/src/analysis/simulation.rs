//! The caches, regions and studies of a simulation.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tilewright_core::cache::{CacheConfig, Slot};
use tilewright_core::memory::Placed;

use super::regions::Regions;
use super::studies::{Studies, Wish};
use super::{Error, Region, Study, Tracer};
use crate::machine::{Level, Machine, simulator};
use crate::system::memory;

/// A machine, named regions and studies. It can run any number of times, each from cold.
///
/// ```
/// use tilewright::analysis::{Simulation, Study};
///
/// let levels = ["size=32K,ways=8,line=64".parse()?, "size=1M,ways=16,line=64".parse()?];
/// let mut simulation = Simulation::new(&levels)?.with(Study::Classes);
/// simulation.region("frame buffer", 0x2400_0000, 150 << 10)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Simulation {
    machine: Machine,
    regions: Regions,
    studies: Vec<Wish>,
    slots: Vec<Slot>,
}

impl Simulation {
    /// The most levels.
    pub const MAX_LEVELS: usize = Machine::MAX_LEVELS;

    /// One to four levels, nearest first.
    pub fn new(levels: &[CacheConfig]) -> Result<Self, Error> {
        Self::on(Machine::new(levels.iter().copied().map(Level::new)))
    }

    /// A simulation of a whole machine, which may have prefetchers, TLBs, several cores and a memory map.
    pub fn on(machine: Machine) -> Result<Self, Error> {
        machine.check()?;
        Ok(Self { machine, regions: Regions::default(), studies: Vec::new(), slots: Vec::new() })
    }

    /// Adds a study.
    #[must_use]
    pub fn with(mut self, study: Study) -> Self {
        self.studies.push(Wish { study, is_optional: false });
        self
    }

    /// Adds a study that is dropped, with no error, once the run proves too large for it to be cheap.
    #[cfg(feature = "cli")]
    pub(crate) fn with_while_cheap(mut self, study: Study) -> Self {
        self.studies.push(Wish { study, is_optional: true });
        self
    }

    /// Names a range of addresses, so that its misses and traffic are counted separately.
    pub fn region(&mut self, name: &str, address: u64, bytes: u64) -> Result<(), Error> {
        self.regions.add(Region { name: name.to_owned(), address, bytes })
    }

    /// Gives an operand a region after the others, at a multiple of the longest line.
    pub fn place<'a, T>(&mut self, name: &str, slice: &'a [T]) -> Result<Placed<&'a [T]>, Error> {
        Ok(Placed::new(slice, self.reserve(name, size_of_val(slice) as u64)?))
    }

    /// As [`place`](Self::place), for an operand that is written.
    pub fn place_mut<'a, T>(&mut self, name: &str, slice: &'a mut [T]) -> Result<Placed<&'a mut [T]>, Error> {
        let address = self.reserve(name, size_of_val(slice) as u64)?;
        Ok(Placed::new(slice, address))
    }

    fn reserve(&mut self, name: &str, bytes: u64) -> Result<u64, Error> {
        let line = self.machine.configs().iter().map(CacheConfig::line_bytes).max().unwrap_or(1);
        let address = self.regions.end().checked_next_multiple_of(line);
        let address = address.ok_or_else(|| Error::RegionOverflow(name.to_owned()))?;
        self.region(name, address, bytes)?;
        Ok(address)
    }

    /// Starts a run with cold caches. It fails if there isn't enough memory for them.
    pub fn start(&mut self) -> Result<Tracer<'_>, Error> {
        let for_studies = Studies::slots_needed(&self.machine, &self.studies);
        let _turn = make_room(&self.machine, for_studies, &mut self.slots)?;
        let (for_studies, for_caches) = self.slots.split_at_mut(for_studies);
        Tracer::new(&self.machine, for_caches, Studies::new(&self.machine, &self.regions, &self.studies, for_studies)?)
    }
}

/// Gives `slots` room for a machine and `more` besides, if there is memory for those and for the rest of the simulator.
///
/// Until the guard is dropped no other simulation can get here, and count on the same memory.
pub(super) fn make_room(
    machine: &Machine,
    more: usize,
    slots: &mut Vec<Slot>,
) -> Result<MutexGuard<'static, ()>, Error> {
    static TURN: Mutex<()> = Mutex::new(());
    let (turn, needed) = (TURN.lock().unwrap_or_else(PoisonError::into_inner), more + simulator::slots_needed(machine));
    let filled = (needed.saturating_sub(slots.len()) * size_of::<Slot>()) as u64;
    let reserved = filled + simulator::bytes_reserved(machine);
    if !memory::can_reserve(reserved) || !memory::can_fill(filled) {
        return Err(Error::CachesOutOfMemory(reserved));
    }
    slots.resize(needed, Slot::EMPTY);
    Ok(turn)
}
