//! Something for each page of addresses that is in use.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// The bytes of a page.
pub(super) const PAGE: u64 = 1 << 16;
/// Allocators align their blocks to this many bytes, so no two blocks share a granule.
pub(crate) const GRANULE: u64 = 16;
pub(super) const GRANULES_PER_PAGE: usize = (PAGE / GRANULE) as usize;
const RECENT_PAGES: usize = 4096;

/// The position of an address's granule in its page.
#[inline(always)]
pub(super) fn granule(address: u64) -> usize {
    (address % PAGE / GRANULE) as usize
}

#[derive(Clone, Copy)]
struct RecentPage {
    number: u64,
    /// An index into `PageTable::pages`, or one that is past its end if the table doesn't have the page.
    index: usize,
}

pub(super) struct PageTable<T> {
    pages: Vec<T>,
    /// The number of each of those pages.
    numbers: Vec<u64>,
    indexes: FxHashMap<u64, usize>,
    /// Some answers of `indexes`, which are found here in fewer instructions.
    recent: Box<[RecentPage; RECENT_PAGES]>,
}

impl<T> PageTable<T> {
    pub fn new() -> Self {
        let recent = Box::new([RecentPage { number: u64::MAX, index: usize::MAX }; RECENT_PAGES]);
        Self { pages: Vec::new(), numbers: Vec::new(), indexes: FxHashMap::default(), recent }
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    #[inline(always)]
    fn index(&mut self, number: u64) -> usize {
        let recent = self.recent[number as usize % RECENT_PAGES];
        if recent.number == number { recent.index } else { self.look_up(number) }
    }

    #[cold]
    #[inline(never)]
    fn look_up(&mut self, number: u64) -> usize {
        let index = self.indexes.get(&number).copied().unwrap_or(usize::MAX);
        self.recent[number as usize % RECENT_PAGES] = RecentPage { number, index };
        index
    }

    /// The page that holds an address.
    #[inline(always)]
    pub fn get(&mut self, address: u64) -> Option<&mut T> {
        let index = self.index(address / PAGE);
        self.pages.get_mut(index)
    }

    /// Gives the answer of [`get`](Self::get), if that has been asked for this page lately.
    #[inline(always)]
    pub fn recent_answer(&self, address: u64) -> Option<Option<&T>> {
        let recent = self.recent[(address / PAGE) as usize % RECENT_PAGES];
        (recent.number == address / PAGE).then(|| self.pages.get(recent.index))
    }

    /// Adds the page that holds an address. The table must not have it yet.
    #[cold]
    pub fn add(&mut self, address: u64, page: T) {
        self.numbers.push(address / PAGE);
        self.pages.push(page);
        self.indexes.insert(address / PAGE, self.pages.len() - 1);
        self.look_up(address / PAGE);
    }

    /// Removes the pages that lie within a range. For one that lies partly in it, `trim` gets the granules that do.
    pub fn remove(&mut self, addresses: &Range<u64>, mut trim: impl FnMut(&mut T, Range<usize>)) {
        if addresses.is_empty() {
            return;
        }
        for number in [addresses.start / PAGE, (addresses.end - 1) / PAGE] {
            let (first, last) =
                (addresses.start.max(number * PAGE), (addresses.end - 1).min(number * PAGE + (PAGE - 1)));
            if let Some(page) = self.get(first).filter(|_| last - first < PAGE - 1) {
                trim(page, granule(first)..granule(last) + 1);
            }
        }
        let inside = addresses.start.div_ceil(PAGE)..addresses.end / PAGE;
        if inside.end.saturating_sub(inside.start) < self.pages.len() as u64 {
            inside.for_each(|number| self.remove_page(number));
        } else {
            let numbers: Vec<u64> = self.numbers.iter().copied().filter(|number| inside.contains(number)).collect();
            numbers.into_iter().for_each(|number| self.remove_page(number));
        }
    }

    fn remove_page(&mut self, number: u64) {
        let Some(index) = self.indexes.remove(&number) else { return };
        self.pages.swap_remove(index);
        self.numbers.swap_remove(index);
        self.look_up(number);
        if let Some(&moved) = self.numbers.get(index) {
            self.indexes.insert(moved, index);
            self.look_up(moved);
        }
    }
}
