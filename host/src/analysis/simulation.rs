//! The caches, regions and studies of a simulation.

use tilewright_core::cache::{CacheConfig, ConfigError, Slot};
use tilewright_core::memory::Placed;

use super::regions::Regions;
use super::{Error, Region, Study, Tracer};

/// Levels of cache, named regions and studies. It can run any number of times, each from cold.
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
    levels: Vec<CacheConfig>,
    regions: Regions,
    studies: Vec<Study>,
    slots: Vec<Slot>,
}

impl Simulation {
    /// The most levels.
    pub const MAX_LEVELS: usize = 4;

    /// One to four levels, nearest first.
    pub fn new(levels: &[CacheConfig]) -> Result<Self, Error> {
        if !(1..=Self::MAX_LEVELS).contains(&levels.len()) {
            return Err(ConfigError::Levels(levels.len()).into());
        }
        Ok(Self { levels: levels.to_vec(), regions: Regions::default(), studies: Vec::new(), slots: Vec::new() })
    }

    /// Adds a study.
    #[must_use]
    pub fn with(mut self, study: Study) -> Self {
        self.studies.push(study);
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
        let line = self.levels.iter().map(CacheConfig::line_bytes).max().unwrap_or(1);
        let address = self.regions.end().checked_next_multiple_of(line);
        let address = address.ok_or_else(|| Error::RegionOverflow(name.to_owned()))?;
        self.region(name, address, bytes)?;
        Ok(address)
    }

    /// Starts a run with cold caches.
    pub fn start(&mut self) -> Result<Tracer<'_>, Error> {
        let lines: usize = self.levels.iter().map(CacheConfig::lines).sum();
        let copies = if self.studies.contains(&Study::Classes) { 2 } else { 1 };
        self.slots.resize(copies * lines, Slot::EMPTY);
        Tracer::new(&self.levels, &self.regions, &self.studies, &mut self.slots)
    }
}
