//! A fully associative cache with the size of a real one. A miss that it would have avoided is a conflict.

use std::ops::RangeInclusive;

use tilewright_core::cache::internals::{Found, Intent, OnMiss};
use tilewright_core::cache::{CacheConfig, Lookup, Maintenance, Policies, Replacement, Ways};

use super::stamps::{self, Stamps};
use crate::simulate::{Directory, Footprint};

pub(crate) struct Twin(Lines);

enum Lines {
    /// This is the faster, but it serves only LRU.
    Stamps(Stamps),
    Directory(Directory),
}

impl Twin {
    pub fn new(original: &CacheConfig, replacement: Replacement) -> Self {
        let config = fully_associative(original, replacement);
        if config.policies().replacement == Replacement::Lru && config.lines() <= stamps::MAX_LINES {
            Self(Lines::Stamps(Stamps::new(config.lines())))
        } else {
            Self(Lines::Directory(Directory::new(&config)))
        }
    }

    /// The memory that the twin of a large cache needs. That of a small one takes a few megabytes at most.
    pub fn footprint(original: &CacheConfig) -> Footprint {
        Directory::footprint(&fully_associative(original, Replacement::Lru))
    }

    #[inline(always)]
    pub fn access(&mut self, line: u64, on_miss: OnMiss) -> Lookup {
        let is_hit = match &mut self.0 {
            Lines::Stamps(stamps) => (on_miss == OnMiss::Fill || stamps.holds(line)) && stamps.access(line),
            Lines::Directory(directory) => access_directory(directory, line, on_miss),
        };
        if is_hit { Lookup::Hit } else { Lookup::Miss }
    }

    /// Asks the host to fetch what an access to a line will soon need.
    #[inline(always)]
    pub fn prefetch(&self, line: u64) {
        if let Lines::Stamps(stamps) = &self.0 {
            stamps.prefetch(line);
        }
    }

    pub fn invalidate(&mut self, lines: RangeInclusive<u64>) {
        match &mut self.0 {
            Lines::Stamps(stamps) => stamps.invalidate(lines),
            Lines::Directory(directory) => {
                for line in directory.lines_to_maintain(Maintenance::Invalidate, lines) {
                    directory.find(line).into_iter().for_each(|resident| directory.remove(resident));
                }
            }
        }
    }
}

#[inline(never)]
fn access_directory(directory: &mut Directory, line: u64, on_miss: OnMiss) -> bool {
    matches!(directory.access(line, Intent { dirty: false, on_miss }), Found::Hit(_))
}

fn fully_associative(original: &CacheConfig, replacement: Replacement) -> CacheConfig {
    let config = CacheConfig::new(original.size(), Ways::Full, original.line_bytes()).unwrap_or(*original);
    let Policies { write, miss, .. } = Policies::default();
    // A PLRU tree needs a power of two of ways. Otherwise the twin stays with LRU, which PLRU approximates.
    config.with_policies(Policies::new(replacement, write, miss)).unwrap_or(config)
}
