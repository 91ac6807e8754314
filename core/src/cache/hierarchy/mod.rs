//! Byte-addressed levels that pass their traffic down.

mod first;
mod level;
mod probe;
mod recent;

use arrayvec::ArrayVec;
use level::Level;
pub use level::LevelCounts;
pub use probe::{Direction, Probe, Scope};
use recent::Recent;

use super::config::MAX_LEVELS;
use super::{CacheConfig, ConfigError, Lookup, Maintenance, Slot};
use crate::memory::{AccessKind, Memory, Watcher};

/// One to four levels of cache, neither inclusive nor exclusive, with no data.
///
/// As a [`Watcher`] it runs any kernel on [`Placed`](crate::memory::Placed) slices.
///
/// ```
/// use tilewright_core::cache::{Hierarchy, Slot};
/// use tilewright_core::memory::AccessKind;
///
/// let configs = ["size=64,ways=1,line=32".parse()?, "size=1K,ways=4,line=32".parse()?];
/// let mut slots = [Slot::EMPTY; 2 + 32];
/// let mut caches = Hierarchy::new(&configs, &mut slots, ())?;
/// for address in [0, 64, 0] {
///     caches.access(AccessKind::Load, address, 4);
/// }
/// assert!(caches.counts().map(|level| level.misses).eq([3, 2]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Hierarchy<'s, P = ()> {
    recent: Recent,
    first: Level<'s>,
    below: ArrayVec<Level<'s>, { MAX_LEVELS - 1 }>,
    probe: P,
}

impl<'s, P: Probe> Hierarchy<'s, P> {
    /// Makes cold caches, nearest first. `slots` needs an entry for each line of each level. Pass `()` for no probe.
    pub fn new(configs: &[CacheConfig], mut slots: &'s mut [Slot], probe: P) -> Result<Self, ConfigError> {
        let wrong_count = ConfigError::Levels(configs.len());
        let needed = configs.iter().map(|config| config.lines() as u64).sum();
        let too_few = ConfigError::Storage { needed, len: slots.len() };
        let mut levels = configs.iter().enumerate().map(|(depth, config)| {
            slots.split_off_mut(..config.lines()).and_then(|own| Level::new(depth, config, own)).ok_or(too_few)
        });
        let (first, mut below) = (levels.next().ok_or(wrong_count)??, ArrayVec::new());
        for level in levels {
            below.try_push(level?).map_err(|_| wrong_count)?;
        }
        Ok(Self { recent: Recent::new(1 << first.line_shift), first, below, probe })
    }

    /// Loads or stores `bytes` bytes. Each line that they touch counts as one access. Addresses wrap around at 2⁶⁴.
    ///
    /// Returns [`Lookup::Miss`] if any of them missed the first level.
    #[inline(always)]
    pub fn access(&mut self, kind: AccessKind, address: u64, bytes: u32) -> Lookup {
        if !self.recent.is_narrow(address, bytes) {
            return self.access_in_parts(kind, address, bytes);
        }
        if self.recent.hit(kind, address) {
            self.probe.access(0, kind, address, bytes, Lookup::Hit);
            return Lookup::Hit;
        }
        match kind {
            AccessKind::Load => self.access_first::<false>(address, bytes),
            AccessKind::Store => self.access_first::<true>(address, bytes),
        }
    }

    /// Cleans or invalidates each level, from the first down. Lines are handled in rising order, unless the range is
    /// longer than the level: then the order is that of [`flush`](Self::flush).
    pub fn maintain(&mut self, operation: Maintenance, scope: Scope) {
        self.settle();
        self.recent.forget();
        self.first.maintain(&mut self.below, &mut self.probe, operation, scope);
    }

    /// Writes every dirty line back: from the first level down, highest set first, oldest line first.
    pub fn flush(&mut self) {
        self.maintain(Maintenance::Clean, Scope::Whole);
    }

    /// The counts so far, nearest level first.
    pub fn counts(&self) -> impl Iterator<Item = LevelCounts> {
        let mut first = self.first.counts();
        first.accesses += self.recent.hits;
        first.hits += self.recent.hits;
        core::iter::once(first).chain(self.below.iter().map(Level::counts))
    }

    /// The probe.
    pub fn probe(&self) -> &P {
        &self.probe
    }

    /// The probe, to change it between accesses.
    pub fn probe_mut(&mut self) -> &mut P {
        &mut self.probe
    }

    /// Ends the simulation, with no flush, and returns the probe.
    pub fn into_probe(self) -> P {
        self.probe
    }
}

impl<P: Probe> core::fmt::Debug for Hierarchy<'_, P> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_list().entries(self.counts()).finish()
    }
}

impl<P: Probe> Memory for Hierarchy<'_, P> {}

impl<P: Probe> Watcher for Hierarchy<'_, P> {
    #[inline(always)]
    fn watch(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        self.access(kind, address, bytes);
    }
}
