//! Which lines a cache or a TLB holds, in whichever directory is the faster for its geometry.

use tilewright_core::cache::internals::{Directory as _, Found, Intent, Rings};
use tilewright_core::cache::{CacheConfig, ConfigError, Lookup, Resident, Slot};

use super::sets::{MAX_WAYS, Sets};

pub(super) struct Directory<'s> {
    ways: Ways<'s>,
    sets: u64,
    /// `sets - 1` if the number of sets is a power of two, which saves a division.
    set_mask: Option<u64>,
}

enum Ways<'s> {
    Few(Sets),
    Many(Rings<'s>),
}

impl<'s> Directory<'s> {
    /// The number of slots that `new` takes.
    pub fn slots_needed(config: &CacheConfig) -> usize {
        if Sets::serves(config) { 0 } else { config.lines() }
    }

    /// The bytes that `new` allocates.
    pub fn bytes_reserved(config: &CacheConfig) -> usize {
        if Sets::serves(config) { config.sets() * Sets::BYTES_PER_SET } else { 0 }
    }

    /// Every frame's number is below this.
    pub fn frames(config: &CacheConfig) -> usize {
        if Sets::serves(config) { config.sets() * MAX_WAYS } else { config.lines() }
    }

    pub fn new(config: &CacheConfig, slots: &mut &'s mut [Slot]) -> Result<Self, ConfigError> {
        let ways = if Sets::serves(config) {
            Ways::Few(Sets::new(config))
        } else {
            let too_few = ConfigError::Storage { needed: config.lines() as u64, len: slots.len() };
            let own = slots.split_off_mut(..config.lines());
            Ways::Many(own.and_then(|own| Rings::for_config(config, own)).ok_or(too_few)?)
        };
        let sets = config.sets() as u64;
        Ok(Self { ways, sets, set_mask: sets.is_power_of_two().then(|| sets - 1) })
    }

    /// Whether [`access`](Self::access) makes no call and no division. Testing this first lets the compiler drop both.
    #[inline(always)]
    pub fn is_quick(&self) -> bool {
        matches!(self.ways, Ways::Few(_)) && self.set_mask.is_some()
    }

    #[inline(always)]
    pub fn set_of(&self, line: u64) -> usize {
        self.set_mask.map_or_else(|| line % self.sets, |mask| line & mask) as usize
    }

    /// Looks a line up, and updates the replacement state.
    #[inline(always)]
    pub fn access(&mut self, line: u64, intent: Intent) -> Found {
        let set = self.set_of(line);
        match &mut self.ways {
            Ways::Few(sets) => sets.access(set, line, intent),
            Ways::Many(rings) => rings.access(line, intent),
        }
    }

    /// The sets, if the directory is [quick](Self::is_quick).
    #[inline(always)]
    pub fn quick_sets(&mut self) -> Option<&mut Sets> {
        match &mut self.ways {
            Ways::Few(sets) if self.set_mask.is_some() => Some(sets),
            _ => None,
        }
    }

    /// Does as [`Sets::skim_load`]. The directory must be [quick](Self::is_quick), and LRU.
    #[inline(always)]
    pub fn skim_load(&mut self, line: u64) -> Option<Lookup> {
        if let Ways::Few(sets) = &mut self.ways { sets.skim_load(line) } else { None }
    }

    /// Does as [`Sets::refresh`]. The directory must be [quick](Self::is_quick), and LRU.
    #[inline(always)]
    pub fn refresh(&mut self, line: u64) -> bool {
        if let Ways::Few(sets) = &mut self.ways { sets.refresh(line) } else { false }
    }

    /// Looks a line up without changing the replacement state.
    #[inline]
    pub fn find(&self, line: u64) -> Option<Resident> {
        match &self.ways {
            Ways::Few(sets) => sets.find(self.set_of(line), line),
            Ways::Many(rings) => rings.find(line),
        }
    }

    pub fn clean(&mut self, resident: Resident) {
        match &mut self.ways {
            Ways::Few(sets) => sets.clean(resident.frame),
            Ways::Many(rings) => rings.clean(resident.line..=resident.line, |_| {}),
        }
    }

    pub fn remove(&mut self, resident: Resident) {
        match &mut self.ways {
            Ways::Few(sets) => sets.remove(resident.frame),
            Ways::Many(rings) => _ = rings.invalidate(resident.line..=resident.line),
        }
    }

    /// Passes `each` the lines of one set, oldest first.
    pub fn for_each_in_set(&self, set: usize, each: impl FnMut(Resident)) {
        match &self.ways {
            Ways::Few(sets) => sets.residents(set).for_each(each),
            Ways::Many(rings) => rings.residents_of_set(set as u32).for_each(each),
        }
    }
}
