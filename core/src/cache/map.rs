//! A memory map: which addresses are cached, and what it costs to reach each kind of memory.

use core::fmt;

/// How a region of memory is cached, as the chip or its MPU sets it.
///
/// ```
/// use tilewright_core::cache::Caching;
///
/// assert!(Caching::WriteThrough.is_cached() && !Caching::TightlyCoupled.is_cached());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Caching {
    /// The cache's own policies apply. Usually a store stays in the cache until its line is cleaned or evicted.
    #[default]
    WriteBack,
    /// A store reaches memory at once, and allocates no line. Loads are cached, so they can still be stale.
    WriteThrough,
    /// Every access goes over the bus to memory.
    Uncached,
    /// Tightly coupled memory (TCM), which is wired to the core and needs no cache.
    TightlyCoupled,
}

impl Caching {
    /// Whether loads go through the cache.
    #[inline]
    pub const fn is_cached(self) -> bool {
        matches!(self, Self::WriteBack | Self::WriteThrough)
    }

    /// Its name in the command's `--map` flag.
    pub const fn name(self) -> &'static str {
        match self {
            Self::WriteBack => "cached",
            Self::WriteThrough => "write-through",
            Self::Uncached => "uncached",
            Self::TightlyCoupled => "tcm",
        }
    }
}

/// A range of addresses, with its caching and its costs. `N` is the type of its name.
///
/// The costs give an *estimate* of stall cycles. They come from you, and nothing here measures them.
///
/// ```
/// use tilewright_core::cache::{Caching, MemoryRegion};
///
/// const SDRAM: MemoryRegion = MemoryRegion::new("SDRAM", 0xC000_0000, 32 << 20, Caching::WriteBack, 60);
/// assert!(SDRAM.contains(0xC100_0000));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct MemoryRegion<N = &'static str> {
    /// Its name.
    pub name: N,
    /// Its first byte.
    pub address: u64,
    /// Its length.
    pub bytes: u64,
    /// How it is cached.
    pub caching: Caching,
    /// The stall for fetching a line from it or, if it isn't cached, for each load.
    pub miss_cycles: u32,
    /// The stall for writing a line back to it, or for each store that reaches it.
    pub write_cycles: u32,
    /// Whether the DMA controller that is under test can reach it.
    pub is_dma_reachable: bool,
}

impl<N> MemoryRegion<N> {
    /// A region in which a write costs as much as a miss.
    pub const fn new(name: N, address: u64, bytes: u64, caching: Caching, miss_cycles: u32) -> Self {
        Self { name, address, bytes, caching, miss_cycles, write_cycles: miss_cycles, is_dma_reachable: true }
    }

    /// Sets the cost of a write, which a write buffer often makes lower than that of a miss.
    #[must_use]
    pub const fn with_write_cycles(mut self, write_cycles: u32) -> Self {
        self.write_cycles = write_cycles;
        self
    }

    /// Marks the region as out of the DMA controller's reach, as an STM32H7's DTCM is for all but its MDMA.
    #[must_use]
    pub const fn without_dma(mut self) -> Self {
        self.is_dma_reachable = false;
        self
    }

    /// Whether the byte at `address` is in the region.
    #[inline]
    pub const fn contains(&self, address: u64) -> bool {
        address >= self.address && address - self.address < self.bytes
    }
}

/// Regions that don't overlap. An address outside all of them is cached, and costs nothing.
///
/// ```
/// use tilewright_core::cache::{Caching, MemoryMap, MemoryRegion};
///
/// let regions = [
///     MemoryRegion::new("DTCM", 0x2000_0000, 128 << 10, Caching::TightlyCoupled, 0),
///     MemoryRegion::new("AXI SRAM", 0x2400_0000, 512 << 10, Caching::WriteBack, 12),
/// ];
/// let map = MemoryMap::new(&regions).unwrap();
/// assert_eq!(map.region_at(0x2000_0100).map(|region| region.name), Some("DTCM"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MemoryMap<'a, N = &'static str> {
    regions: &'a [MemoryRegion<N>],
}

impl<'a, N> MemoryMap<'a, N> {
    /// Checks that no region is empty, runs past the last address, or overlaps another.
    pub fn new(regions: &'a [MemoryRegion<N>]) -> Result<Self, MapError<'a, N>> {
        for (index, region) in regions.iter().enumerate() {
            let last_offset = region.bytes.checked_sub(1).ok_or(MapError::Empty(&region.name))?;
            region.address.checked_add(last_offset).ok_or(MapError::Overflow(&region.name))?;
            let overlaps = |other: &&MemoryRegion<N>| other.contains(region.address) || region.contains(other.address);
            if let Some(other) = regions.iter().take(index).find(overlaps) {
                return Err(MapError::Overlap(&other.name, &region.name));
            }
        }
        Ok(Self { regions })
    }

    /// The regions, in the order in which they were given.
    pub fn regions(&self) -> &'a [MemoryRegion<N>] {
        self.regions
    }

    /// The region that holds the byte at `address`.
    #[inline]
    pub fn region_at(&self, address: u64) -> Option<&'a MemoryRegion<N>> {
        self.regions.iter().find(|region| region.contains(address))
    }
}

/// A map with no regions.
impl<N> Default for MemoryMap<'_, N> {
    fn default() -> Self {
        Self { regions: &[] }
    }
}

/// Why some regions don't make a map. It holds the names of those at fault.
///
/// ```
/// use tilewright_core::cache::{Caching, MemoryMap, MemoryRegion};
///
/// let regions = ["flash", "RAM"].map(|name| MemoryRegion::new(name, 0, 1024, Caching::WriteBack, 8));
/// assert_eq!(MemoryMap::new(&regions).unwrap_err().to_string(), "memory regions flash and RAM overlap");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum MapError<'a, N = &'static str> {
    /// The region has no bytes.
    Empty(&'a N),
    /// The region runs past the last address.
    Overflow(&'a N),
    /// The regions share a byte.
    Overlap(&'a N, &'a N),
}

impl<N: fmt::Display> fmt::Display for MapError<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty(name) => write!(f, "memory region {name} is empty"),
            Self::Overflow(name) => write!(f, "memory region {name} runs past the 64-bit address space"),
            Self::Overlap(first, second) => write!(f, "memory regions {first} and {second} overlap"),
        }
    }
}

impl<N: fmt::Debug + fmt::Display> core::error::Error for MapError<'_, N> {}
