//! The cache traffic of one buffer.

/// The cache traffic of one buffer, or of all.
///
/// ```
/// use tilewright_core::cache::Preset;
/// use tilewright_core::kit::TrafficRig;
/// use tilewright_core::memory::Memory;
///
/// let mut rig = TrafficRig::<512>::new();
/// let mut meter = rig.start(Preset::CORTEX_M7.config)?;
/// let table = meter.place("table", 0x2400_0000, &[0_u8; 64])?;
/// (0..64).for_each(|i| _ = meter.load(&table, i));
/// let traffic = meter.finish();
/// assert_eq!(traffic.total().transfers(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Cost {
    /// Loads and stores, one for each line that they touch. One that isn't cached counts once, and never as a miss.
    pub accesses: u64,
    /// Accesses that didn't find their line.
    pub misses: u64,
    /// Lines read from memory.
    pub fetches: u64,
    /// Dirty lines written to memory, on eviction or at the end.
    pub write_backs: u64,
    /// Stores that went through or around the cache to memory.
    pub write_throughs: u64,
    /// The cycles that the [`MemoryMap`](crate::cache::MemoryMap)'s costs put on these reads and writes of memory.
    /// This is an estimate and not a timing. Without a map it is zero.
    pub estimated_stall_cycles: u64,
}

impl Cost {
    /// Fetches, write-backs and write-throughs.
    pub const fn transfers(&self) -> u64 {
        self.fetches + self.write_backs + self.write_throughs
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.accesses += other.accesses;
        self.misses += other.misses;
        self.fetches += other.fetches;
        self.write_backs += other.write_backs;
        self.write_throughs += other.write_throughs;
        self.estimated_stall_cycles += other.estimated_stall_cycles;
    }
}
