//! The interface for observing what a hierarchy does.

use crate::cache::{Lookup, Maintenance};
use crate::memory::AccessKind;

/// Why bytes move between a level and the one below.
///
/// ```
/// use tilewright_core::cache::Direction;
///
/// fn is_write(direction: Direction) -> bool {
///     matches!(direction, Direction::WriteBack | Direction::PassDown)
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Direction {
    /// A line comes in.
    Fetch,
    /// A dirty line goes out.
    WriteBack,
    /// A store goes through or around the level, with its own size.
    PassDown,
}

/// Observes a [`Hierarchy`](super::Hierarchy). Levels count from 0. What a probe doesn't implement costs nothing.
///
/// ```
/// use tilewright_core::cache::{Direction, Hierarchy, Preset, Probe, Slot};
/// use tilewright_core::memory::AccessKind;
///
/// struct Fetched(Vec<u64>);
///
/// impl Probe for Fetched {
///     fn traffic(&mut self, _level: usize, direction: Direction, address: u64, _bytes: u32) {
///         self.0.extend((direction == Direction::Fetch).then_some(address));
///     }
/// }
///
/// let mut slots = [Slot::EMPTY; 512];
/// let mut caches = Hierarchy::new(&[Preset::CORTEX_M7.config], &mut slots, Fetched(Vec::new()))?;
/// caches.access(AccessKind::Load, 100, 4);
/// assert_eq!(caches.probe().0, [96]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Probe {
    /// An access within one line reached a level.
    #[inline(always)]
    fn access(&mut self, _level: usize, _kind: AccessKind, _address: u64, _bytes: u32, _lookup: Lookup) {}

    /// Bytes moved between a level and the one below.
    #[inline(always)]
    fn traffic(&mut self, _level: usize, _direction: Direction, _address: u64, _bytes: u32) {}

    /// A level is about to be cleaned or invalidated.
    #[inline(always)]
    fn maintenance(&mut self, _level: usize, _operation: Maintenance, _scope: Scope) {}
}

impl Probe for () {}

/// The lines that a [`Maintenance`] applies to.
///
/// ```
/// use tilewright_core::cache::{Hierarchy, Maintenance, Scope, Slot};
/// use tilewright_core::memory::AccessKind;
///
/// let mut slots = [Slot::EMPTY; 32];
/// let mut caches = Hierarchy::new(&["size=1K,ways=2,line=32".parse()?], &mut slots, ())?;
/// caches.access(AccessKind::Store, 0, 64);
/// caches.maintain(Maintenance::Clean, Scope::Range { address: 40, bytes: 1 });
/// assert!(caches.counts().all(|level| level.bytes_out == 32));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Scope {
    /// Every line in the cache.
    Whole,
    /// The lines that hold any byte of a range.
    Range {
        /// The first byte.
        address: u64,
        /// The number of bytes.
        bytes: u64,
    },
}
