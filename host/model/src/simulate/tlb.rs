//! The levels of TLB of every core. They are independent of the caches, so they take a batch in a pass of their own.

use std::ops::Range;

use tilewright_core::cache::Replacement;
use tilewright_core::cache::internals::{Found, Intent};

use super::directory::Directory;
use super::outcomes::TlbMiss;
use super::recent::index_mask;
use crate::machine::{Machine, Tlb, TlbCounts};
use crate::stream::{Access, Batch, Reference};

/// No page has this number, because a page has at least 64 bytes.
const NO_PAGE: u64 = u64::MAX;
const FOUND_PAGES: usize = 4096;

pub(super) struct Tlbs {
    levels: Vec<Tlb>,
    /// A core's TLBs are made when it is first used.
    cores: Vec<CoreTlbs>,
    /// The number of entries in use in `recent_pages` divides the number of sets of the first level.
    index_mask: u8,
    /// Fetches into an instruction cache are not translated.
    translates_fetches: bool,
    /// Whether an access within one line can touch several pages.
    has_pages_shorter_than_lines: bool,
    /// An entry for each level.
    pub counts: Vec<TlbCounts>,
}

struct CoreTlbs {
    /// The page that was translated last in each set of the first level. Translating it again changes nothing.
    recent_pages: [u64; 256],
    directories: Vec<Directory>,
    /// Pages that [`Tlbs::find`] has found in the first level, by their low bits. Neighbouring pages share the host's lines here.
    found: Box<[FoundPage; FOUND_PAGES]>,
}

#[derive(Clone, Copy)]
struct FoundPage {
    page: u64,
    frame: u32,
}

impl FoundPage {
    const NONE: Self = Self { page: NO_PAGE, frame: 0 };
}

impl CoreTlbs {
    #[inline(never)]
    fn search(&mut self, page: u64) -> Option<u32> {
        let frame = self.directories.first()?.find(page)?.frame;
        self.found[page as usize % FOUND_PAGES] = FoundPage { page, frame };
        Some(frame)
    }
}

impl Tlbs {
    pub fn new(machine: &Machine) -> Self {
        let (first, line_bytes) = (machine.tlbs.first(), machine.levels[0].config.line_bytes());
        Self {
            levels: machine.tlbs.clone(),
            cores: Vec::new(),
            index_mask: index_mask(first.map(|tlb| tlb.geometry().sets())),
            translates_fetches: machine.instruction_cache.is_none(),
            has_pages_shorter_than_lines: first.is_some_and(|tlb| tlb.page_bytes() < line_bytes),
            counts: vec![TlbCounts::default(); machine.tlbs.len()],
        }
    }

    fn add_cores_up_to(&mut self, core: usize) {
        while self.cores.len() <= core {
            let directories = self.levels.iter().map(|tlb| Directory::new(tlb.geometry())).collect();
            self.cores.push(CoreTlbs {
                recent_pages: [NO_PAGE; 256],
                directories,
                found: Box::new([FoundPage::NONE; _]),
            });
        }
    }

    /// Whether the first level, if any, replaces by LRU and has sets with at most this many frames in all.
    pub fn can_translate_at_once(&self, most_frames: usize) -> bool {
        self.levels.first().map(Tlb::geometry).is_none_or(|first| {
            let is_lru = first.policies().replacement == Replacement::Lru;
            is_lru && Directory::has_sets(first) && Directory::frames(first) <= most_frames
        })
    }

    pub fn first_directory(&mut self, core: usize) -> Option<&mut Directory> {
        self.add_cores_up_to(core);
        self.cores[core].directories.first_mut()
    }

    pub fn forget_recent_pages(&mut self, core: usize) {
        self.cores[core].recent_pages.fill(NO_PAGE);
        self.cores[core].found.fill(FoundPage::NONE);
    }

    /// The frame of an address's page in the first level.
    #[inline(always)]
    pub fn find(&mut self, core: usize, address: u64) -> Option<u32> {
        let page = address >> self.levels.first()?.page_shift();
        self.recently_found(core, address).or_else(|| self.cores.get_mut(core)?.search(page))
    }

    /// Gives the answer of [`find`](Self::find), if that has been a frame lately.
    #[inline(always)]
    pub fn recently_found(&self, core: usize, address: u64) -> Option<u32> {
        let page = address >> self.levels.first()?.page_shift();
        let found = self.cores.get(core)?.found[page as usize % FOUND_PAGES];
        (found.page == page).then_some(found.frame)
    }

    /// Does [`Directory::choose_victim`] for an address's page in the first level.
    pub fn choose_victim(&mut self, core: usize, address: u64, choose: impl FnOnce(usize, usize) -> usize) -> u32 {
        self.cores[core].directories[0].choose_victim(address >> self.levels[0].page_shift(), choose)
    }

    /// Translates an access that lies within one page. The caller counts the lookup in the first level.
    pub fn translate_one(&mut self, core: usize, address: u64, origin: u16, misses: &mut Vec<TlbMiss>) {
        let CoreTlbs { directories, found, .. } = &mut self.cores[core];
        if let Some(evicted) = look_up(directories, &self.levels, &mut self.counts, address, origin, misses) {
            found[evicted as usize % FOUND_PAGES] = FoundPage::NONE;
        }
    }

    pub fn translate(&mut self, batch: &Batch, misses: &mut Vec<TlbMiss>) {
        let Some(page_bytes) = self.levels.first().map(Tlb::page_bytes) else { return };
        let (accesses, mut lookups) = (batch.accesses(), 0);
        for turn in batch.turns() {
            self.add_cores_up_to(turn.core);
            lookups += match (self.has_pages_shorter_than_lines, self.translates_fetches) {
                (false, true) => self.translate_turn::<false, true>(turn.core, accesses, turn.positions, misses),
                (false, false) => self.translate_turn::<false, false>(turn.core, accesses, turn.positions, misses),
                (true, true) => self.translate_turn::<true, true>(turn.core, accesses, turn.positions, misses),
                (true, false) => self.translate_turn::<true, false>(turn.core, accesses, turn.positions, misses),
            };
        }
        // An access that was split at a line boundary asks for a page only once. Its second lookup changed nothing.
        let is_translated = |access: &&Access| self.translates_fetches || access.reference() != Reference::Fetch;
        let continuations = batch.continuations().iter().map(|&position| &accesses[position]).filter(is_translated);
        let repeats = continuations.filter(|access| access.address & (page_bytes - 1) != 0).count();
        self.counts[0].accesses += (lookups - repeats) as u64;
    }

    /// Returns the number of lookups in the first level.
    #[inline(never)]
    fn translate_turn<const SPLITS_ACCESSES: bool, const TRANSLATES_FETCHES: bool>(
        &mut self,
        core: usize,
        accesses: &[Access],
        positions: Range<usize>,
        misses: &mut Vec<TlbMiss>,
    ) -> usize {
        let CoreTlbs { recent_pages, directories, .. } = &mut self.cores[core];
        let (page_shift, index_mask, mut lookups) = (self.levels[0].page_shift(), self.index_mask, 0);
        for (position, access) in (positions.start..).zip(&accesses[positions]) {
            if !TRANSLATES_FETCHES && access.reference() == Reference::Fetch {
                continue;
            }
            let mut translate = |page: u64| {
                lookups += 1;
                let recent = &mut recent_pages[usize::from(page as u8 & index_mask)];
                if std::mem::replace(recent, page) != page && !directories[0].refresh(page) {
                    let address = access.address.max(page << page_shift);
                    look_up(directories, &self.levels, &mut self.counts, address, position as u16, misses);
                }
            };
            let first_page = access.address >> page_shift;
            if SPLITS_ACCESSES {
                (first_page..=(access.address + u64::from(access.accessor.last_offset)) >> page_shift)
                    .for_each(translate);
            } else {
                translate(first_page);
            }
        }
        lookups
    }
}

/// Asks each level in turn until one has the page, and returns the page that the first level has evicted, if any.
/// The caller counts the lookup in the first level.
#[inline(never)]
fn look_up(
    directories: &mut [Directory],
    levels: &[Tlb],
    counts: &mut [TlbCounts],
    address: u64,
    origin: u16,
    misses: &mut Vec<TlbMiss>,
) -> Option<u64> {
    let mut evicted = None;
    for (depth, ((directory, tlb), counts)) in (0..).zip(directories.iter_mut().zip(levels).zip(counts)) {
        counts.accesses += u64::from(depth > 0);
        match directory.access(address >> tlb.page_shift(), Intent::LOAD) {
            Found::Hit(_) => break,
            Found::Filled { victim: Some(victim), .. } if depth == 0 => evicted = Some(victim.line),
            _ => {}
        }
        counts.misses += 1;
        misses.push(TlbMiss { origin, depth });
    }
    evicted
}
