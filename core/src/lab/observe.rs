//! The interface for observing a run, and two observers.

use core::fmt;

use crate::cache::{Access, Cache, Lookup};
use crate::memory::AccessKind;
use crate::schedule::Tile;

/// Something that happened in a run.
///
/// ```
/// use tilewright_core::cache::Cache;
/// use tilewright_core::kernel::transpose;
/// use tilewright_core::lab::{Event, Lab, Setup};
/// use tilewright_core::matrix::Size;
/// use tilewright_core::schedule::Tiling;
///
/// let (mut lab, mut tiles) = (Lab::<i32>::new(), 0);
/// let count = |event, _: &Cache<i32>| tiles += usize::from(matches!(event, Event::EndTile(_)));
/// lab.transpose(Setup::new(2, 4), &transpose::tiled(Tiling::cubes(2)), Size::new(4, 4), &[0; 16], count)?;
/// assert_eq!(tiles, 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// A load or a store.
    Access(Access),
    /// A tile or leaf begins.
    BeginTile(Tile),
    /// A tile or leaf is done.
    EndTile(Tile),
    /// The closing flush is done.
    Flush,
}

/// Sees each event of a run, with the cache as the event left it.
///
/// `()` sees nothing, and costs nothing. A closure `|event: Event, cache: &Cache<W>| …` is an observer too.
///
/// ```
/// use tilewright_core::cache::Cache;
/// use tilewright_core::lab::{Event, Observer};
///
/// struct Printer;
///
/// impl Observer<i32> for Printer {
///     fn observe(&mut self, event: Event, cache: &Cache<i32>) {
///         println!("{event:?}, after {} misses", cache.counters().misses());
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Observer<W> {
    /// Called after each event.
    fn observe(&mut self, event: Event, cache: &Cache<'_, W>);
}

impl<W> Observer<W> for () {
    #[inline(always)]
    fn observe(&mut self, _: Event, _: &Cache<'_, W>) {}
}

impl<W, F: FnMut(Event, &Cache<'_, W>)> Observer<W> for F {
    #[inline(always)]
    fn observe(&mut self, event: Event, cache: &Cache<'_, W>) {
        self(event, cache);
    }
}

/// Keeps the first `N` accesses, and counts the rest.
///
/// ```
/// use tilewright_core::kernel::transpose;
/// use tilewright_core::lab::{Lab, Log, Setup};
/// use tilewright_core::matrix::Size;
///
/// let (mut lab, mut log) = (Lab::<i32>::new(), Log::<3>::new());
/// lab.transpose(Setup::new(2, 4), &transpose::row_major(), Size::new(2, 2), &[0; 4], &mut log)?;
/// assert_eq!((log.accesses().len(), log.dropped()), (3, 5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Log<const N: usize> {
    accesses: heapless::Vec<Access, N>,
    dropped: u64,
}

impl<const N: usize> Log<N> {
    /// An empty log.
    pub const fn new() -> Self {
        Self { accesses: heapless::Vec::new(), dropped: 0 }
    }

    /// The accesses that it kept.
    pub fn accesses(&self) -> &[Access] {
        &self.accesses
    }

    /// How many came after it was full.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

impl<W, const N: usize> Observer<W> for &mut Log<N> {
    fn observe(&mut self, event: Event, _: &Cache<'_, W>) {
        if let Event::Access(access) = event {
            self.dropped += u64::from(self.accesses.push(access).is_err());
        }
    }
}

/// A running hash of the accesses, the same on every target and for every word type. Shown as 16 hex digits.
///
/// It starts at `0xcbf29ce484222325`. An access adds three numbers: its address; its line × 4, plus 2 for a miss
/// and 1 for a store; and 0 with no victim, else the victim's line × 2 + 2, plus 1 if dirty. Adding `x` makes it
/// `((digest ^ x) · 0x100000001b3)` modulo 2⁶⁴, rotated left by 29 bits.
///
/// ```
/// use tilewright_core::kernel::transpose;
/// use tilewright_core::lab::{Digest, Lab, Setup};
/// use tilewright_core::matrix::Size;
///
/// let (mut lab, mut digest) = (Lab::<i32>::new(), Digest::new());
/// lab.transpose(Setup::new(2, 4), &transpose::row_major(), Size::new(2, 2), &[0; 4], &mut digest)?;
/// assert_ne!(digest, Digest::new());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(u64);

impl Digest {
    /// The digest of no accesses.
    pub const fn new() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }

    /// Adds an access.
    #[inline]
    pub fn add(&mut self, access: Access) {
        let miss = u64::from(access.lookup == Lookup::Miss);
        let store = u64::from(access.kind == AccessKind::Store);
        let victim = access.victim.map_or(0, |victim| (victim.line << 1).wrapping_add(2) | u64::from(victim.dirty));
        for x in [access.address as u64, (access.line as u64) << 2 | miss << 1 | store, victim] {
            self.0 = (self.0 ^ x).wrapping_mul(0x100_0000_01b3).rotate_left(29);
        }
    }

    /// Its value.
    pub const fn value(self) -> u64 {
        self.0
    }
}

impl Default for Digest {
    fn default() -> Self {
        Self::new()
    }
}

impl<W> Observer<W> for &mut Digest {
    #[inline]
    fn observe(&mut self, event: Event, _: &Cache<'_, W>) {
        if let Event::Access(access) = event {
            self.add(access);
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Digest {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=u64:016x}", self.0);
    }
}
