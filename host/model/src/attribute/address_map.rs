//! Which data has been allocated at each address.

use std::collections::BTreeMap;
use std::ops::Range;

use wide::u16x8;

use super::page_table::{GRANULE, GRANULES_PER_PAGE, PAGE, PageTable, granule};
use crate::stream::{ADDRESS_BITS, Contents, DataId, Owner, Symbols};

/// Blocks below this size are kept in a shadow of the heap, and larger ones by their ranges.
const LARGE_BLOCK: u64 = 4096;
/// [`AddressMap::line_at`] takes lines of this many bytes.
pub(crate) const LINE: u64 = 64;
const GRANULES_PER_LINE: usize = (LINE / GRANULE) as usize;
/// A walk down the columns of a table needs an entry for each row that was allocated by itself.
const RECENT_OWNERS: usize = 8192;
/// The addresses of an aligned range of this many bytes have the same entry among the recent owners.
const OWNER_SPAN: u64 = 512;

/// The data of each granule of a line. It is [`DataId::SEVERAL`] where small variables share a granule.
///
/// It is one word with a tag's 16 bits for each granule, which spares a miss the work of packing and unpacking an array.
#[derive(Clone, Copy)]
pub(crate) struct LineOwners(u64);

impl LineOwners {
    /// The lowest bit of each granule's tag.
    const LOWEST: u64 = 0x0001_0001_0001_0001;

    #[inline(always)]
    pub fn all(data: DataId) -> Self {
        Self((data.tag() >> ADDRESS_BITS) * Self::LOWEST)
    }

    /// Those of the line at an address. A granule without an owner has a tag of zero.
    #[inline(always)]
    fn in_page(page: &Granules, address: u64) -> Self {
        Self::new(page.as_chunks().0[(address % PAGE / LINE) as usize])
    }

    #[inline(always)]
    fn new(owners: [Option<DataId>; GRANULES_PER_LINE]) -> Self {
        let tag =
            |granule: usize| owners[granule].map_or(0, DataId::tag) >> ADDRESS_BITS << (granule as u32 * u16::BITS);
        Self(tag(0) | tag(1) | tag(2) | tag(3))
    }

    /// All 16 bits of each granule that has no owner.
    #[inline(always)]
    fn gaps(self) -> u64 {
        let tags: u16x8 = bytemuck::must_cast([self.0, 0]);
        bytemuck::must_cast::<_, [u64; 2]>(tags.simd_eq(u16x8::ZERO))[0]
    }

    #[inline(always)]
    fn or(self, beneath: Self) -> Self {
        Self(self.0 | beneath.0 & self.gaps())
    }

    #[inline(always)]
    fn get(self, address: u64) -> Option<DataId> {
        DataId::from_tag((self.0 >> (address % LINE / GRANULE * u64::from(u16::BITS))) as u16)
    }

    /// The owner of the granule that holds an address.
    #[inline(always)]
    pub fn at(self, address: u64) -> DataId {
        self.get(address).unwrap_or(DataId::SEVERAL)
    }

    /// The [tag](DataId::tag) of each granule's owner.
    #[inline(always)]
    pub fn tags(self) -> [u64; GRANULES_PER_LINE] {
        std::array::from_fn(|granule| self.0 >> (granule as u32 * u16::BITS) << ADDRESS_BITS)
    }
}

type Granules = [Option<DataId>; GRANULES_PER_PAGE];

/// Whether a change has made any earlier answer of [`AddressMap::owner`] wrong.
#[derive(PartialEq, Eq)]
pub(super) enum EarlierRanges {
    StillHold,
    AreOutOfDate,
}

struct LargeBlock {
    end: u64,
    data: DataId,
}

/// What has been found out about a page, apart from its small blocks.
enum KnownPage {
    Whole(Holder),
    Divided(Box<Granules>),
}

/// The data at an address, and where its array starts if it is in one.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub data: DataId,
    /// This is [`NO_ARRAY`] for small objects. With an `Option`, a holder would no longer be passed in registers.
    pub array_start: u64,
}

impl Holder {
    pub fn array_start(self) -> Option<u64> {
        (self.array_start != NO_ARRAY).then_some(self.array_start)
    }
}

pub(super) const NO_ARRAY: u64 = u64::MAX;

impl Holder {
    #[inline(always)]
    pub fn outside_arrays(data: DataId) -> Self {
        Self { data, array_start: NO_ARRAY }
    }
}

/// Whose a line is.
pub(crate) struct OwnedLine {
    pub owners: LineOwners,
    /// The holder of the address that was asked about, if that was found on the way.
    pub holder: Option<Holder>,
}

impl OwnedLine {
    /// The line at an address, unless some of its owners have yet to be learnt.
    #[inline(always)]
    fn in_page(page: &KnownPage, address: u64) -> Option<Self> {
        match *page {
            KnownPage::Whole(holder) => Some(Self { owners: LineOwners::all(holder.data), holder: Some(holder) }),
            KnownPage::Divided(ref known) => {
                let owners = LineOwners::in_page(known, address);
                (owners.gaps() == 0).then_some(Self { owners, holder: None })
            }
        }
    }

    /// Gives the granules that small blocks hold to those blocks.
    #[inline(always)]
    fn beneath(self, small_blocks: Option<&Granules>, address: u64) -> Self {
        let Some(small) = small_blocks.map(|page| LineOwners::in_page(page, address)) else { return self };
        Self { owners: small.or(self.owners), holder: small.get(address).map(Holder::outside_arrays).or(self.holder) }
    }
}

#[derive(Clone)]
struct RecentOwner {
    addresses: Range<u64>,
    holder: Holder,
}

pub(crate) struct AddressMap {
    /// By their first address. They don't overlap.
    large_blocks: BTreeMap<u64, LargeBlock>,
    small_blocks: PageTable<Granules>,
    /// These two keep answers that the large blocks and the symbols have given.
    known_pages: PageTable<KnownPage>,
    recent_owners: Vec<RecentOwner>,
}

impl AddressMap {
    pub(super) fn new() -> Self {
        let nobody = RecentOwner { addresses: 0..0, holder: Holder { data: DataId::SEVERAL, array_start: NO_ARRAY } };
        Self {
            large_blocks: BTreeMap::new(),
            small_blocks: PageTable::new(),
            known_pages: PageTable::new(),
            recent_owners: vec![nobody; RECENT_OWNERS],
        }
    }

    /// A large block takes the place of any other that it overlaps.
    pub(super) fn allocate(&mut self, addresses: Range<u64>, data: DataId) -> EarlierRanges {
        if !is_large(&addresses) {
            return self.shade(addresses, Some(data));
        }
        self.remove_large_blocks(&addresses);
        self.large_blocks.insert(addresses.start, LargeBlock { end: addresses.end, data });
        self.forget_answers(&addresses)
    }

    pub(super) fn free(&mut self, addresses: Range<u64>) -> EarlierRanges {
        if !is_large(&addresses) {
            return self.shade(addresses, None);
        }
        let end = self.large_blocks.remove(&addresses.start).map_or(addresses.end, |block| block.end);
        self.forget_answers(&(addresses.start..end))
    }

    /// Forgets the blocks that overlap a range, and what the symbols have said about it.
    pub(super) fn unmap(&mut self, addresses: &Range<u64>) -> EarlierRanges {
        self.remove_large_blocks(addresses);
        self.small_blocks.remove(addresses, |page, granules| page[granules].fill(None));
        self.forget_answers(addresses)
    }

    pub(super) fn forget_answers(&mut self, addresses: &Range<u64>) -> EarlierRanges {
        self.known_pages.remove(addresses, |page, granules| match page {
            KnownPage::Whole(_) => *page = KnownPage::Divided(Box::new([None; _])),
            KnownPage::Divided(known) => known[granules].fill(None),
        });
        // An entry answers only for addresses that lead to it, so the other entries still hold.
        let slots = (addresses.start / OWNER_SPAN..addresses.end.div_ceil(OWNER_SPAN)).take(RECENT_OWNERS);
        slots.for_each(|slot| self.recent_owners[slot as usize % RECENT_OWNERS].addresses.end = 0);
        EarlierRanges::AreOutOfDate
    }

    fn remove_large_blocks(&mut self, addresses: &Range<u64>) {
        while let Some((&start, &LargeBlock { end, .. })) = self.large_blocks.range(..addresses.end).next_back()
            && end > addresses.start
        {
            self.large_blocks.remove(&start);
            self.forget_answers(&(start..end));
        }
    }

    #[inline]
    fn shade(&mut self, Range { mut start, end }: Range<u64>, data: Option<DataId>) -> EarlierRanges {
        let mut ranges = EarlierRanges::StillHold;
        while start < end {
            let last = (end - 1).min(start | (PAGE - 1));
            if let Some(page) = self.small_blocks.get(start) {
                page[granule(start)..=granule(last)].fill(data);
                start = last + 1;
            } else {
                self.add_shadow(start);
                ranges = EarlierRanges::AreOutOfDate;
            }
        }
        ranges
    }

    #[inline(never)]
    fn add_shadow(&mut self, address: u64) {
        self.small_blocks.add(address, [None; _]);
    }

    #[inline(always)]
    pub(super) fn small_block_at(&mut self, address: u64) -> Option<DataId> {
        self.small_blocks.get(address)?[granule(address)]
    }

    /// The owner of an address that no small block holds. Its range stays right until a change says that it is out of date.
    pub(super) fn owner(&mut self, address: u64, symbols: &mut dyn Symbols) -> Owner {
        let mut owner = self.owner_beneath_small_blocks(address, symbols);
        // A small block can appear anywhere in a page that has a shadow, and a new shadow makes all ranges out of date.
        if owner.contents == Contents::Unknown && !self.small_blocks.is_empty() {
            let Range { start, end } = owner.addresses;
            owner.addresses = match self.small_blocks.get(address) {
                Some(_) => address..address,
                None => start.max(address / PAGE * PAGE)..end.min((address | (PAGE - 1)).saturating_add(1)),
            };
        }
        owner
    }

    fn owner_beneath_small_blocks(&self, address: u64, symbols: &mut dyn Symbols) -> Owner {
        let before = self.large_blocks.range(..=address).next_back();
        if let Some((&start, &LargeBlock { end, data })) = before.filter(|(_, block)| address < block.end) {
            return Owner { data, addresses: start..end, contents: Contents::Array };
        }
        let mut owner = symbols.owner(address);
        let gap = before.map_or(0, |(_, block)| block.end)
            ..self.large_blocks.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
        owner.addresses = owner.addresses.start.max(gap.start)..owner.addresses.end.min(gap.end);
        owner
    }

    #[inline(never)]
    pub fn holder(&mut self, address: u64, symbols: &mut dyn Symbols) -> Holder {
        if let Some(data) = self.small_block_at(address) {
            return Holder::outside_arrays(data);
        }
        if let Some(KnownPage::Whole(holder)) = self.known_pages.get(address) {
            return *holder;
        }
        let slot = (address / OWNER_SPAN) as usize % RECENT_OWNERS;
        if !self.recent_owners[slot].addresses.contains(&address) {
            self.recent_owners[slot] = self.ask(address, symbols);
        }
        self.recent_owners[slot].holder
    }

    /// Gives the answer of [`holder`](Self::holder) outside the small blocks, if that takes no search.
    #[inline(always)]
    pub fn recent_holder(&self, address: u64) -> Option<Holder> {
        let recent = self.recent_owners.get((address / OWNER_SPAN) as usize % RECENT_OWNERS)?;
        recent.addresses.contains(&address).then_some(recent.holder)
    }

    /// The owners of the line that holds an address.
    #[inline(always)]
    pub fn line_at(&mut self, address: u64, symbols: &mut dyn Symbols) -> OwnedLine {
        let known = self.known_pages.get(address).and_then(|page| OwnedLine::in_page(page, address));
        let line = known.unwrap_or_else(|| OwnedLine { owners: self.learn_line(address, symbols), holder: None });
        line.beneath(self.small_blocks.get(address).as_deref(), address)
    }

    /// Gives the answer of [`line_at`](Self::line_at), if that takes no search.
    #[inline(always)]
    pub fn recent_line_at(&self, address: u64) -> Option<OwnedLine> {
        let line = OwnedLine::in_page(self.known_pages.recent_answer(address)??, address)?;
        Some(line.beneath(self.small_blocks.recent_answer(address)?, address))
    }

    #[cold]
    #[inline(never)]
    fn learn_line(&mut self, address: u64, symbols: &mut dyn Symbols) -> LineOwners {
        LineOwners::new(std::array::from_fn(|index| {
            let address = address / LINE * LINE + index as u64 * GRANULE;
            loop {
                match self.known_pages.get(address) {
                    Some(KnownPage::Whole(holder)) => return Some(holder.data),
                    Some(KnownPage::Divided(known)) => match known[granule(address)] {
                        Some(data) => return Some(data),
                        None => self.learn_granule(address, symbols),
                    },
                    None => self.learn_granule(address, symbols),
                }
            }
        }))
    }

    /// Finds the owner of the granule that starts at an address, and notes it for all that it owns in that page.
    fn learn_granule(&mut self, address: u64, symbols: &mut dyn Symbols) {
        let (RecentOwner { addresses, holder }, page_start) = (self.ask(address, symbols), address / PAGE * PAGE);
        let [start, end] = [addresses.start, addresses.end].map(|it| it.saturating_sub(page_start).min(PAGE));
        let granules = start.div_ceil(GRANULE) as usize..(end / GRANULE) as usize;
        if self.known_pages.get(address).is_none() {
            self.known_pages.add(address, KnownPage::Whole(holder));
        }
        let Some(page) = self.known_pages.get(address) else { return };
        if granules.len() == GRANULES_PER_PAGE {
            return *page = KnownPage::Whole(holder);
        } else if let KnownPage::Whole(_) = page {
            *page = KnownPage::Divided(Box::new([None; _]));
        }
        match page {
            KnownPage::Divided(known) if granules.contains(&granule(address)) => {
                known[granules].fill(Some(holder.data))
            }
            KnownPage::Divided(known) => known[granule(address)] = Some(DataId::SEVERAL),
            KnownPage::Whole(_) => {}
        }
    }

    #[inline(never)]
    fn ask(&self, address: u64, symbols: &mut dyn Symbols) -> RecentOwner {
        let Owner { data, addresses, contents } = self.owner_beneath_small_blocks(address, symbols);
        let array_start = if contents == Contents::Array { addresses.start } else { NO_ARRAY };
        RecentOwner { addresses, holder: Holder { data, array_start } }
    }
}

pub(crate) fn is_large(addresses: &Range<u64>) -> bool {
    addresses.end.saturating_sub(addresses.start) >= LARGE_BLOCK
}
