//! Finds the site of each access: its accessor gives the line of source, and its address gives the data.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::address_map::{AddressMap, EarlierRanges, Holder, NO_ARRAY};
use crate::stream::{
    ADDRESS_BITS, Access, Accessor, BATCH_CAPACITY, Contents, Counting, DataId, LocationId, Owner, Reference, Symbols,
};

/// The position of a site in the order in which the sites were met.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SiteId(u32);

impl SiteId {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SiteKey {
    pub location: LocationId,
    pub data: DataId,
    /// For a location in a library, the user's line that has led there. Only accesses that may miss are told apart by it.
    pub users_call: Option<LocationId>,
}

/// The sites of blocks' accesses are remembered in a table of this many entries, which is quicker to search than a map.
const RECENT_SITES: usize = 1 << 13;

#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct RecentSite {
    accessor: u32,
    users_call: u32,
    data: Option<DataId>,
    site: SiteId,
}

impl RecentSite {
    /// The site itself is left at its default.
    #[inline(always)]
    fn new(accessor: Accessor, users_call: Option<LocationId>, data: DataId) -> Self {
        let users_call = users_call.map_or(u32::MAX, |LocationId(number)| number);
        Self { accessor: accessor.number, users_call, data: Some(data), site: SiteId::default() }
    }

    #[inline(always)]
    fn slot(self) -> usize {
        let data = self.data.map_or(0, DataId::tag) >> (ADDRESS_BITS - 20);
        let hash = (self.accessor ^ self.users_call.rotate_left(11) ^ data as u32).wrapping_mul(0x9e37_79b9);
        (hash >> (u32::BITS - RECENT_SITES.ilog2())) as usize
    }
}

/// What an access is counted for.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub(crate) struct Attribution {
    /// Where the array starts that the access is in. One piece of data can have many arrays. It is [`NO_ARRAY`] for a small object.
    start: u64,
    pub site: SiteId,
    /// The data, if the access is in a small heap block.
    small_block: Option<DataId>,
    /// This is 1 for a load or a store, and 0 for a fetch, which doesn't count among a site's accesses.
    weight: u16,
}

impl Attribution {
    #[inline(always)]
    fn of_access(site: SiteId, Holder { array_start, .. }: Holder) -> Self {
        Self { start: array_start, site, small_block: None, weight: 1 }
    }

    pub fn of_fetch(site: SiteId) -> Self {
        Self { start: NO_ARRAY, site, ..Self::default() }
    }

    #[inline(always)]
    pub fn is_fetch(&self) -> bool {
        self.weight == 0
    }

    /// The start of the array that the access is in, or `None` if it is in one of many small objects.
    pub fn array_start(&self) -> Option<u64> {
        (self.start != NO_ARRAY).then_some(self.start)
    }
}

/// Addresses for which an accessor's attribution is already known.
#[derive(Clone, Copy, Default)]
struct KnownRange {
    first: u64,
    /// This is 0 for a small heap block, which is recognised by its data instead.
    bytes: u64,
    attribution: Attribution,
}

/// The two pieces of data that an accessor has used last. It usually uses one of them again, which then needs no search.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct RecentData([KnownRange; 2]);

pub(crate) struct Sites {
    /// An entry for each site.
    pub keys: Vec<SiteKey>,
    /// The loads and stores of each site while counting was on, and while it was off.
    accesses: [Vec<u64>; 2],
    ids: FxHashMap<SiteKey, SiteId>,
    /// An entry for each accessor.
    locations: Vec<LocationId>,
    /// An entry for each accessor, up to the last that has been used outside a block.
    recent: Vec<RecentData>,
    /// The accessors that know a range, so that forgetting the ranges needn't visit them all.
    with_ranges: Vec<u32>,
    recent_sites: Box<[RecentSite; RECENT_SITES]>,
    pub map: AddressMap,
    /// An entry for each access of the batch, of which the first `resolved` are filled in.
    pub attributions: [Attribution; BATCH_CAPACITY],
    resolved: usize,
}

impl Sites {
    pub fn new() -> Self {
        let (keys, accesses, ids, locations, recent, with_ranges) = Default::default();
        let (map, attributions) = (AddressMap::new(), [Attribution::default(); BATCH_CAPACITY]);
        let recent_sites = Box::new([RecentSite::default(); _]);
        Self { keys, accesses, ids, locations, recent, with_ranges, recent_sites, map, attributions, resolved: 0 }
    }

    /// Adds the next accessor.
    pub fn define_accessor(&mut self, location: LocationId) {
        self.locations.push(location);
    }

    pub fn location_of(&self, accessor: Accessor) -> LocationId {
        self.locations.get(accessor.number as usize).copied().unwrap_or_default()
    }

    /// Finds the site of a block's access, without counting it. `users_call` matters only if it `is_library`'s.
    #[inline(always)]
    pub fn attribution(
        &mut self,
        accessor: Accessor,
        users_call: Option<LocationId>,
        holder: Holder,
        is_library: impl FnOnce(LocationId) -> bool,
    ) -> Attribution {
        self.recent_attribution(accessor, users_call, holder).unwrap_or_else(|| {
            Attribution::of_access(self.find_site(accessor, users_call, holder.data, is_library), holder)
        })
    }

    /// Gives the answer of [`attribution`](Self::attribution), if that has been asked for lately.
    #[inline(always)]
    pub fn recent_attribution(
        &self,
        accessor: Accessor,
        users_call: Option<LocationId>,
        holder: Holder,
    ) -> Option<Attribution> {
        let wanted = RecentSite::new(accessor, users_call, holder.data);
        let recent = &self.recent_sites[wanted.slot()];
        let is_recent =
            recent.accessor == wanted.accessor && recent.users_call == wanted.users_call && recent.data == wanted.data;
        is_recent.then(|| Attribution::of_access(recent.site, holder))
    }

    #[cold]
    #[inline(never)]
    fn find_site(
        &mut self,
        accessor: Accessor,
        users_call: Option<LocationId>,
        data: DataId,
        is_library: impl FnOnce(LocationId) -> bool,
    ) -> SiteId {
        let location = self.location_of(accessor);
        let site = self.site(SiteKey { location, data, users_call: users_call.filter(|_| is_library(location)) });
        let recent = RecentSite { site, ..RecentSite::new(accessor, users_call, data) };
        self.recent_sites[recent.slot()] = recent;
        site
    }

    /// Sets the attribution of the access that is about to be added to the batch. The earlier ones must have theirs.
    #[inline(always)]
    pub fn attribute(&mut self, position: usize, attribution: Attribution) {
        self.attributions[position % BATCH_CAPACITY] = attribution;
        self.resolved = position + 1;
    }

    pub fn count_accesses(&mut self, site: SiteId, counting: Counting, accesses: u64) {
        self.accesses[counting as usize][site.index()] += accesses;
    }

    pub fn data_at(&mut self, address: u64, symbols: &mut dyn Symbols) -> DataId {
        self.map.holder(address, symbols).data
    }

    pub fn accesses(&self, counting: Counting) -> &[u64] {
        &self.accesses[counting as usize]
    }

    /// Attributes the accesses that have been added to the batch since the last call. Call it before any change to the map.
    #[inline(never)]
    pub fn resolve(&mut self, batch: &[Access], counting: Counting, symbols: &mut dyn Symbols) {
        while self.resolved < batch.len() {
            self.resolved += resolve_known(
                &batch[self.resolved..],
                &mut self.attributions[self.resolved..],
                &self.recent,
                &mut self.map,
                &mut self.accesses[counting as usize],
            );
            if let Some(access) = batch.get(self.resolved) {
                let attribution = self.learn(access, symbols);
                self.accesses[counting as usize][attribution.site.index()] += u64::from(attribution.weight);
                self.attributions[self.resolved] = attribution;
                self.resolved += 1;
            }
        }
    }

    /// Starts a new batch. Until it has an access, its first attribution is that of the last access so far.
    pub fn end_batch(&mut self) {
        if let Some(last) = std::mem::take(&mut self.resolved).checked_sub(1) {
            self.attributions[0] = self.attributions[last];
        }
    }

    /// Attributes an access to data that its accessor hasn't used lately.
    #[inline(never)]
    fn learn(&mut self, &Access { address, accessor }: &Access, symbols: &mut dyn Symbols) -> Attribution {
        let (number, small_block) = (accessor.number as usize, self.map.small_block_at(address));
        let Owner { data, addresses, contents } = match small_block {
            Some(data) => Owner { data, addresses: 0..0, contents: Contents::SmallObjects },
            None => self.map.owner(address, symbols),
        };
        let location = self.location_of(accessor);
        self.recent.resize(self.recent.len().max(self.locations.len().min(number + 1)), RecentData::default());
        let attribution = Attribution {
            start: if contents == Contents::SmallObjects { NO_ARRAY } else { addresses.start },
            site: self.site(SiteKey { location, data, users_call: None }),
            small_block,
            weight: (accessor.reference != Reference::Fetch).into(),
        };
        let known =
            KnownRange { first: addresses.start, bytes: addresses.end.saturating_sub(addresses.start), attribution };
        if self.with_ranges.len() > self.recent.len() {
            self.forget_ranges();
        }
        if let Some(RecentData(recent)) = self.recent.get_mut(number) {
            if known.bytes > 0 && recent.iter().all(|range| range.bytes == 0) {
                self.with_ranges.push(accessor.number);
            }
            *recent = [known, recent[0]];
        }
        attribution
    }

    /// The site of an access, and the addresses around it at which the same accessor has that site too.
    pub fn site_with_range(
        &mut self,
        accessor: Accessor,
        address: u64,
        symbols: &mut dyn Symbols,
    ) -> (SiteId, Range<u64>) {
        let (data, addresses) = match self.map.small_block_at(address) {
            Some(data) => (data, address..address + 1),
            None => {
                let owner = self.map.owner(address, symbols);
                (owner.data, owner.addresses)
            }
        };
        (self.attribution(accessor, None, Holder::outside_arrays(data), |_| false).site, addresses)
    }

    /// The site of an instruction, whose data is the code that it is part of.
    pub fn site_of_code(&mut self, location: LocationId, address: u64, symbols: &mut dyn Symbols) -> SiteId {
        let data = self.data_at(address, symbols);
        self.site(SiteKey { location, data, users_call: None })
    }

    #[inline(never)]
    pub fn site(&mut self, key: SiteKey) -> SiteId {
        self.ids.get(&key).copied().unwrap_or_else(|| {
            let site = SiteId(self.keys.len() as u32);
            self.ids.insert(key, site);
            self.keys.push(key);
            self.accesses.iter_mut().for_each(|accesses| accesses.push(0));
            site
        })
    }

    pub fn allocate(&mut self, addresses: Range<u64>, data: DataId) {
        self.change_map(|map| map.allocate(addresses, data));
    }

    pub fn free(&mut self, addresses: Range<u64>) {
        self.change_map(|map| map.free(addresses));
    }

    pub fn unmap(&mut self, addresses: &Range<u64>) {
        self.change_map(|map| map.unmap(addresses));
    }

    fn change_map(&mut self, change: impl FnOnce(&mut AddressMap) -> EarlierRanges) {
        if change(&mut self.map) == EarlierRanges::AreOutOfDate {
            self.forget_ranges();
        }
    }

    pub fn forget_symbols(&mut self) {
        self.change_map(|map| map.forget_answers(&(0..u64::MAX)));
    }

    fn forget_ranges(&mut self) {
        for number in self.with_ranges.drain(..) {
            self.recent[number as usize].0.iter_mut().for_each(|range| range.bytes = 0);
        }
    }
}

/// Attributes and counts accesses for as long as each goes to data that its accessor has used lately. Returns how many.
#[inline(never)]
fn resolve_known(
    accesses: &[Access],
    attributions: &mut [Attribution],
    recent: &[RecentData],
    map: &mut AddressMap,
    counts: &mut [u64],
) -> usize {
    for (done, (access, attribution)) in accesses.iter().zip(attributions).enumerate() {
        let Some(RecentData([newer, older])) = recent.get(access.accessor.number as usize) else { return done };
        let holds = |range: &KnownRange| access.address.wrapping_sub(range.first) < range.bytes;
        let known = match () {
            () if holds(newer) => newer,
            () if holds(older) => older,
            () => match map.small_block_at(access.address) {
                data @ Some(_) if data == newer.attribution.small_block => newer,
                data @ Some(_) if data == older.attribution.small_block => older,
                _ => return done,
            },
        };
        *attribution = known.attribution;
        counts[known.attribution.site.index()] += u64::from(known.attribution.weight);
    }
    accesses.len()
}
