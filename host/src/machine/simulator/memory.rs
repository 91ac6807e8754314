//! The memory behind the caches: which region an address is in, and what reaching it costs.

use tilewright_core::cache::{Caching, MemoryRegion};

use super::observer::{Observer, Operation, Request};
use crate::machine::counts::MemoryCounts;
use crate::machine::description::Machine;

pub(super) struct Memory {
    regions: Vec<MemoryRegion<String>>,
    /// An entry for each region, and a last one for all other addresses. Nothing is counted if there is no map.
    pub counts: Vec<MemoryCounts>,
    /// The cost of a read outside the regions.
    pub latency: u32,
    /// For each 16 MiB of a microcontroller's addresses, the largest region that starts there.
    likely_entries: [u8; 256],
}

impl Memory {
    pub fn new(machine: &Machine) -> Self {
        let entries = if machine.memory.is_empty() { 0 } else { machine.memory.len() + 1 };
        let counts = vec![MemoryCounts::default(); entries];
        let mut likely_entries = [0; 256];
        let mut by_size: Vec<_> = (0..=u8::MAX).zip(&machine.memory).collect();
        by_size.sort_by_key(|(_, region)| region.bytes);
        by_size
            .into_iter()
            .for_each(|(entry, region)| likely_entries[usize::from((region.address >> 24) as u8)] = entry);
        Self { regions: machine.memory.clone(), likely_entries, counts, latency: machine.memory_latency }
    }

    #[inline(always)]
    pub fn has_map(&self) -> bool {
        !self.regions.is_empty()
    }

    #[inline]
    fn entry_of(&self, address: u64) -> usize {
        let likely = usize::from(self.likely_entries[usize::from((address >> 24) as u8)]);
        if self.regions.get(likely).is_some_and(|region| region.contains(address)) {
            return likely;
        }
        self.regions.iter().position(|region| region.contains(address)).unwrap_or(self.regions.len())
    }

    pub fn is_cached(&self, address: u64) -> bool {
        self.regions.get(self.entry_of(address)).is_none_or(|region| region.caching.is_cached())
    }

    /// Counts an access of the program's, and says how its region is cached. There must be a map.
    #[inline]
    pub fn classify(&mut self, address: u64) -> Caching {
        let entry = self.entry_of(address);
        self.counts[entry].accesses += 1;
        self.regions.get(entry).map_or(Caching::WriteBack, |region| region.caching)
    }

    /// Serves a request that no cache has.
    #[inline]
    pub fn serve(&mut self, request: Request, observer: &mut impl Observer) {
        let entry = self.entry_of(request.address);
        let region = self.regions.get(entry);
        let (reads, cycles) = match request.operation {
            Operation::Load => (1, region.map_or(self.latency, |region| region.miss_cycles)),
            Operation::Prefetch => (1, 0),
            _ => (0, region.map_or(0, |region| region.write_cycles)),
        };
        observer.stall(cycles.into());
        if let Some(counts) = self.counts.get_mut(entry) {
            counts.reads += reads;
            counts.writes += 1 - reads;
            counts.estimated_stall_cycles += u64::from(cycles);
        }
    }
}
