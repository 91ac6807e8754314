//! Misses and traffic by named range of addresses.

use super::{Error, MissClasses};
use crate::machine::simulator::{Fate, Operation, Request, Step};

/// A named range of addresses, such as an operand.
///
/// ```
/// use tilewright::analysis::Simulation;
///
/// let mut simulation = Simulation::new(&["cortex-m7".parse()?])?;
/// simulation.place("table", &[0_u16; 100])?;
/// assert_eq!(simulation.start()?.finish()?.regions[0].bytes, 200);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// Its name.
    pub name: String,
    /// Its first byte.
    pub address: u64,
    /// Its length.
    pub bytes: u64,
}

/// One region's share of a level's counts. A write-back of a line that two regions share counts for the lower one.
///
/// ```
/// use tilewright::analysis::Simulation;
/// use tilewright::trace::{Kind, Record};
///
/// let mut simulation = Simulation::new(&["size=128,ways=1,line=64".parse()?])?;
/// simulation.region("header", 0, 64)?;
/// let mut tracer = simulation.start()?;
/// // Two lines that share a set take turns.
/// tracer.replay([0, 128, 0, 128].map(|address| Record { kind: Kind::Load, address, size: 8 }))?;
/// let analysis = tracer.finish()?;
/// assert_eq!((analysis.levels[0].regions[0].misses, analysis.levels[0].elsewhere.misses), (2, 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionCounts {
    /// Accesses to it that missed.
    pub misses: u64,
    /// Bytes that those misses fetched, and bytes of it that were prefetched.
    pub bytes_in: u64,
    /// Bytes of it that were written to the level below.
    pub bytes_out: u64,
    /// Its misses by cause, with [`Study::Classes`](super::Study::Classes).
    pub classes: Option<MissClasses>,
}

#[derive(Clone, Copy, Debug)]
struct Extent {
    first: u64,
    last: u64,
    region: usize,
}

/// Regions that don't overlap, in the order in which they were added.
#[derive(Clone, Debug, Default)]
pub(super) struct Regions {
    regions: Vec<Region>,
    /// Those that aren't empty, by address.
    extents: Vec<Extent>,
}

impl Regions {
    pub fn add(&mut self, region: Region) -> Result<(), Error> {
        if region.bytes > 0 {
            let Some(last) = region.address.checked_add(region.bytes - 1) else {
                return Err(Error::RegionOverflow(region.name));
            };
            if let Some(other) = self.first_within(region.address, last) {
                return Err(Error::RegionOverlap(self.regions[other].name.clone(), region.name));
            }
            let position = self.extents.partition_point(|extent| extent.first < region.address);
            self.extents.insert(position, Extent { first: region.address, last, region: self.regions.len() });
        }
        self.regions.push(region);
        Ok(())
    }

    pub fn all(&self) -> &[Region] {
        &self.regions
    }

    /// The address after the highest region, which saturates.
    pub fn end(&self) -> u64 {
        self.extents.last().map_or(0, |extent| extent.last.saturating_add(1))
    }

    #[inline]
    fn first_within(&self, first: u64, last: u64) -> Option<usize> {
        let below = |extent: &Extent| extent.last < first;
        // With few regions a linear search is faster, because the branch predictor learns which one misses.
        let extent = match &self.extents[..] {
            few if few.len() <= 8 => few.iter().find(|extent| !below(extent)),
            many => many.get(many.partition_point(below)),
        }?;
        (extent.first <= last).then_some(extent.region)
    }
}

/// The counts of one level: an entry for each region, and a last one for all other addresses.
pub(super) struct Tally<'a> {
    regions: &'a Regions,
    counts: Vec<RegionCounts>,
    current: Current,
}

/// The entry that missed last. Misses come in runs, so its counts are kept at hand until another one misses.
#[derive(Default)]
struct Current {
    entry: usize,
    /// The start of a range of addresses that all belong to this entry.
    first: u64,
    bytes: u64,
    misses: u64,
    bytes_in: u64,
}

impl<'a> Tally<'a> {
    pub fn new(regions: &'a Regions) -> Self {
        Self { regions, counts: vec![RegionCounts::default(); regions.all().len() + 1], current: Current::default() }
    }

    #[inline(always)]
    pub fn miss(&mut self, address: u64, bytes: u32) {
        if address.wrapping_sub(self.current.first) >= self.current.bytes {
            self.switch(address, bytes);
        }
        self.current.misses += 1;
    }

    #[inline(always)]
    pub fn traffic(&mut self, Request { operation, address, bytes }: Request) {
        if operation == Operation::Load {
            self.current.bytes_in += u64::from(bytes)
        } else {
            self.traffic_by_address(operation, address, bytes)
        }
    }

    /// The entry that has missed last.
    pub fn current_entry(&self) -> usize {
        self.current.entry
    }

    /// Counts a queue of misses and write-backs, as `Observer::misses` describes it.
    pub fn batch(&mut self, line_bytes: u32, mut queue: &[Step]) {
        loop {
            let Current { first, bytes, .. } = self.current;
            let is_usual = |miss: &Step| miss.operation == Operation::Load && miss.address.wrapping_sub(first) < bytes;
            // Testing four at a time spends fewer instructions on the loop itself.
            let fours = 4 * queue.as_chunks::<4>().0.iter().take_while(|four| four.iter().all(is_usual)).count();
            let usual = fours + queue[fours..].iter().take_while(|miss| is_usual(miss)).count();
            self.current.misses += usual as u64;
            self.current.bytes_in += usual as u64 * u64::from(line_bytes);
            let [Step { operation, address, bytes, fate, .. }, ref rest @ ..] = queue[usual..] else { return };
            if fate == Fate::Evicted || operation == Operation::Prefetch {
                self.traffic(Request { operation, address: address & !u64::from(line_bytes - 1), bytes: line_bytes });
            } else {
                self.miss(address, bytes);
                self.current.bytes_in += if fate == Fate::Fetched { line_bytes.into() } else { 0 };
            }
            queue = rest;
        }
    }

    #[inline(never)]
    fn traffic_by_address(&mut self, operation: Operation, address: u64, bytes: u32) {
        let entry = self.entry_of(address, bytes);
        let RegionCounts { bytes_in, bytes_out, .. } = &mut self.counts[entry];
        *(if operation == Operation::Prefetch { bytes_in } else { bytes_out }) += u64::from(bytes);
    }

    fn entry_of(&self, address: u64, bytes: u32) -> usize {
        self.regions.first_within(address, address + u64::from(bytes - 1)).unwrap_or(self.regions.all().len())
    }

    #[inline(never)]
    fn switch(&mut self, address: u64, bytes: u32) {
        self.put_away();
        let (entry, all) = (self.entry_of(address, bytes), self.regions.all());
        let everywhere = if all.is_empty() { u64::MAX } else { 0 };
        let (first, bytes) = all.get(entry).map_or((0, everywhere), |region| (region.address, region.bytes));
        self.current = Current { entry, first, bytes, ..Current::default() };
    }

    fn put_away(&mut self) {
        let counts = &mut self.counts[self.current.entry];
        counts.misses += self.current.misses;
        counts.bytes_in += self.current.bytes_in;
    }

    /// The counts of each region, and of all other addresses.
    pub fn finish(mut self) -> (Vec<RegionCounts>, RegionCounts) {
        self.put_away();
        let elsewhere = self.counts.pop().unwrap_or_default();
        (self.counts, elsewhere)
    }
}
