//! One core's levels of TLB.

use tilewright_core::cache::internals::{Found, Intent};
use tilewright_core::cache::{ConfigError, Slot};

use super::directory::Directory;
use super::observer::{Observer, Request, Step};
use crate::machine::counts::TlbCounts;
use crate::machine::tlb::Tlb;

pub(super) struct Translation<'s> {
    levels: Vec<TlbLevel<'s>>,
    /// The page that was translated last in each group of the first level's sets, or at first none. Translating it again
    /// is a hit that changes nothing.
    newest_pages: [u64; 256],
    group_mask: u8,
    page_shift: u32,
    /// The hits that `newest_pages` has settled, and those that have been set aside.
    settled: [u64; 2],
}

struct TlbLevel<'s> {
    tlb: Tlb,
    directory: Directory<'s>,
    counts: TlbCounts,
    set_aside: TlbCounts,
}

impl<'s> Translation<'s> {
    pub fn new(tlbs: &[Tlb], slots: &mut &'s mut [Slot]) -> Result<Self, ConfigError> {
        let level = |&tlb: &Tlb| {
            Ok(TlbLevel {
                tlb,
                directory: Directory::new(&tlb.geometry, slots)?,
                counts: TlbCounts::default(),
                set_aside: TlbCounts::default(),
            })
        };
        let (sets, page_shift) = tlbs.first().map_or((1, 0), |first| (first.geometry.sets(), first.page_shift));
        Ok(Self {
            levels: tlbs.iter().map(level).collect::<Result<_, _>>()?,
            newest_pages: [u64::MAX; 256],
            group_mask: ((1_usize << sets.trailing_zeros()).min(256) - 1) as u8,
            page_shift,
            settled: [0; 2],
        })
    }

    /// Counts a hit and returns true, if the access lies within the page that is the newest of its set.
    #[inline(always)]
    fn try_hit(&mut self, address: u64, bytes: u32) -> bool {
        let [page, last] =
            [address, address.wrapping_add(bytes.into()).wrapping_sub(1)].map(|it| it >> self.page_shift);
        let is_hit = self.newest_pages[usize::from(page as u8 & self.group_mask)] == page && last == page;
        self.settled[0] += u64::from(is_hit);
        is_hit
    }

    /// Looks up each page that the request touches.
    #[inline(always)]
    pub fn translate(&mut self, request: Request, observer: &mut impl Observer) {
        if request.bytes > 0 && !self.levels.is_empty() && !self.try_hit(request.address, request.bytes) {
            self.look_up(request, observer);
        }
    }

    /// Translates the steps of a batch, each of which lies within one page.
    #[inline(never)]
    pub fn translate_all(&mut self, steps: &[Step], observer: &mut impl Observer) {
        let Some(first) = self.levels.first_mut() else { return };
        let is_quick = first.directory.is_quick();
        let (page_shift, group_mask, mut others) = (self.page_shift, self.group_mask, 0);
        for step @ &Step { address, bytes, operation, .. } in steps {
            let page = address >> page_shift;
            let newest = &mut self.newest_pages[usize::from(page as u8 & group_mask)];
            if std::mem::replace(newest, page) == page || (is_quick && self.levels[0].directory.refresh(page)) {
                continue;
            }
            observer.begin(step);
            self.look_up(Request { operation, address, bytes }, observer);
            others += 1;
        }
        self.settled[0] += steps.len() as u64 - others;
    }

    #[inline(never)]
    fn look_up(&mut self, request: Request, observer: &mut impl Observer) {
        let first = self.levels[0].tlb;
        for Request { address, .. } in request.parts(first.page_bytes()) {
            let page = address >> first.page_shift;
            self.newest_pages[usize::from(page as u8 & self.group_mask)] = page;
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

    pub fn count_hits(&mut self, hits: u64) {
        self.settled[0] += hits;
    }

    pub fn counts(&self) -> impl Iterator<Item = TlbCounts> {
        let settled = [self.settled[0]].into_iter().chain(std::iter::repeat(0));
        self.levels
            .iter()
            .zip(settled)
            .map(|(level, hits)| TlbCounts { accesses: level.counts.accesses + hits, ..level.counts })
    }

    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn swap_counts(&mut self) {
        self.settled.reverse();
        self.levels.iter_mut().for_each(|level| std::mem::swap(&mut level.counts, &mut level.set_aside));
    }

    pub fn reset_counts(&mut self) {
        self.levels.iter_mut().for_each(|level| (level.counts, level.set_aside) = Default::default());
        self.settled = [0; 2];
    }
}
