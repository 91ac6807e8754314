//! One core's levels of TLB.

use tilewright_core::cache::internals::{Found, Intent};
use tilewright_core::cache::{ConfigError, Slot};

use super::directory::Directory;
use super::observer::{Observer, Request};
use crate::machine::counts::TlbCounts;
use crate::machine::tlb::Tlb;

pub(super) struct Translation<'s> {
    levels: Vec<TlbLevel<'s>>,
    /// The page that was translated last, at first none. Translating it again is a hit that changes nothing.
    newest_page: u64,
}

struct TlbLevel<'s> {
    tlb: Tlb,
    directory: Directory<'s>,
    counts: TlbCounts,
}

impl<'s> Translation<'s> {
    pub fn new(tlbs: &[Tlb], slots: &mut &'s mut [Slot]) -> Result<Self, ConfigError> {
        let level = |&tlb: &Tlb| {
            Ok(TlbLevel { tlb, directory: Directory::new(&tlb.geometry, slots)?, counts: TlbCounts::default() })
        };
        Ok(Self { levels: tlbs.iter().map(level).collect::<Result<_, _>>()?, newest_page: u64::MAX })
    }

    /// Looks up each page that the request touches.
    #[inline(always)]
    pub fn translate(&mut self, request: Request, observer: &mut impl Observer) {
        let Some(first) = self.levels.first_mut() else { return };
        let last_byte = request.address.wrapping_add(request.bytes.into()).wrapping_sub(1);
        if [request.address, last_byte].map(|address| address >> first.tlb.page_shift) == [self.newest_page; 2] {
            first.counts.accesses += 1;
        } else {
            self.look_up(request, observer);
        }
    }

    #[inline(never)]
    fn look_up(&mut self, request: Request, observer: &mut impl Observer) {
        let first = self.levels[0].tlb;
        for Request { address, .. } in request.parts(first.page_bytes()) {
            self.newest_page = address >> first.page_shift;
            for (depth, level) in self.levels.iter_mut().enumerate() {
                level.counts.accesses += 1;
                if let Found::Hit(_) = level.directory.access(address >> level.tlb.page_shift, Intent::LOAD) {
                    break;
                }
                level.counts.misses += 1;
                observer.tlb_miss(depth, address);
                observer.stall(level.tlb.penalty.into());
            }
        }
    }

    pub fn counts(&self) -> impl Iterator<Item = TlbCounts> {
        self.levels.iter().map(|level| level.counts)
    }

    pub fn reset_counts(&mut self) {
        self.levels.iter_mut().for_each(|level| level.counts = TlbCounts::default());
    }
}
