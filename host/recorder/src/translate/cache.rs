//! A process's translated code, which all its threads share.
//!
//! Code is only ever added, and then changed only by patching single jumps, so other threads can run it meanwhile. A
//! translation is withdrawn by pointing the links that lead to it back at their stubs.

use std::arch::asm;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use tilewright_assembler::{Assembler, FETCH_BYTES, JUMP, JUMP_BYTES, NOPS};

use super::context::{Mode, Reason};
use super::emit::{BlockWriter, Landmarks, Mutability, Request};
use super::linkage::{self, Output, Registers, TABLE_BYTES};
use crate::decode::{Route, Source, WatchPoint};
use crate::system::{self, SystemResult};

/// The cache starts with a table for each mode, the stamps, and a few routines. Hot code follows, and then cold code.
const STAMPS: u64 = 2 * TABLE_BYTES;
const ROUTINES: u64 = STAMPS + TABLE_BYTES;
const HOT_START: u64 = ROUTINES + 256;
const COLD_START: u64 = 640 << 20;
pub(crate) const CACHE_BYTES: u64 = 1 << 30;
/// No translation of a block is longer than this.
const MAX_TRANSLATION_BYTES: u64 = 1 << 16;
/// No instruction of a block lies further from its start than this.
pub(crate) const REACH: u64 = 1 << 14;
/// Fewer discarded translations than this are never worth a flush.
const TOLERATED_GARBAGE: usize = 1 << 14;

static BASE: AtomicU64 = AtomicU64::new(0);

/// This takes no lock, so a signal's handler can ask.
pub(crate) fn is_translated_code(address: u64) -> bool {
    address.wrapping_sub(BASE.load(Relaxed)) < CACHE_BYTES
}

/// For a hash of an address, the stamp of the last atomic instruction there. Translated code uses it too.
pub(crate) struct StampTable;

impl StampTable {
    /// The process must have its cache.
    pub fn entry(address: u64) -> &'static AtomicU64 {
        // SAFETY: Every processor with FSGSBASE has `crc32`. The table lies within the cache, which is never unmapped.
        unsafe {
            let hash = std::arch::x86_64::_mm_crc32_u64(0, address) & 0xffff;
            &*((BASE.load(Relaxed) + STAMPS + 8 * hash) as *const AtomicU64)
        }
    }
}

#[derive(Debug)]
pub(crate) struct CacheFull;

/// Where in the program an instruction of the cache has faulted.
pub(crate) struct FaultSite<'a> {
    /// The part of the block that has run.
    pub done: Source<'a>,
    pub pc: u64,
    pub registers: Registers,
}

/// An address at which the program has started a block.
struct Entry {
    /// An index into `translations`.
    translation: u32,
    /// The code may have changed, so nothing leads to the translation.
    is_suspended: bool,
    has_landing_pad: bool,
    /// The last of the links that lead to the translation, as an index into `links`.
    last_link: Option<u32>,
}

struct Translation {
    start: u64,
    address: u64,
    span: Range<u64>,
    /// A range of `sources`.
    code: Range<u32>,
    route: Route,
    watched: Option<WatchPoint>,
    mutability: Mutability,
}

/// A jump that has been pointed at a translation. Both places are offsets in the cache.
#[derive(Clone, Copy)]
struct Link {
    site: u32,
    stub: u32,
    previous: Option<u32>,
}

pub(crate) struct CodeCache {
    output: Output,
    entries: [BTreeMap<u64, Entry>; 2],
    /// In the order of their places in the cache.
    translations: Vec<Translation>,
    /// The code that has been translated.
    sources: Vec<u8>,
    links: Vec<Link>,
    /// The indices of links that have been undone.
    free_links: Vec<u32>,
    discarded: usize,
    lookup_miss: u64,
    /// For each mode, code that finds the translation of the thread's `pc` without taking a lock.
    resume: [u64; 2],
}

impl CodeCache {
    /// A process can have only one.
    pub fn new() -> SystemResult<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let base = system::reserve(CACHE_BYTES + TABLE_BYTES, protection)?.next_multiple_of(TABLE_BYTES);
        BASE.store(base, Relaxed);
        Ok(Self::empty(base))
    }

    fn empty(base: u64) -> Self {
        let (entries, translations, sources, links, free_links) = Default::default();
        let (output, lookup_miss) = (Output { base, ..Output::default() }, base + ROUTINES);
        let mut cache = Self {
            output,
            entries,
            translations,
            sources,
            links,
            free_links,
            discarded: 0,
            lookup_miss,
            resume: [0; 2],
        };
        cache.output.hot.origin = lookup_miss;
        linkage::lookup_miss(&mut cache.output.hot);
        for mode in [Mode::Recording, Mode::Counting] {
            let table = cache.landmarks(mode).table;
            cache.resume[mode as usize] = cache.output.hot.here();
            linkage::jump_through_table(&mut cache.output.hot, table);
            cache.table(mode)[0].store(0, Relaxed);
        }
        cache.commit();
        (cache.output.hot.origin, cache.output.cold.origin) = (base + HOT_START, base + COLD_START);
        cache
    }

    /// Whether most of the cache is of no more use, or little of it is free.
    pub fn needs_flush(&self) -> bool {
        self.discarded > TOLERATED_GARBAGE.max(self.translations.len() / 2) || self.check_room(1 << 24).is_err()
    }

    /// Drops every translation.
    ///
    /// # Safety
    ///
    /// No thread may be in the cache, or enter it again but by an address that it gets afterwards.
    pub unsafe fn flush(&mut self) {
        *self = Self::empty(self.output.base);
    }

    /// Code that goes on at the thread's `pc`.
    pub fn resume_routine(&self, mode: Mode) -> u64 {
        // A table is filled only when its mode is first used, as most runs need just one.
        if self.table(mode)[0].load(Relaxed) == 0 {
            self.table(mode).iter().for_each(|entry| entry.store(self.lookup_miss, Relaxed));
        }
        self.resume[mode as usize]
    }

    fn landmarks(&self, mode: Mode) -> Landmarks {
        Landmarks { table: self.output.base + mode as u64 * TABLE_BYTES, stamps: self.output.base + STAMPS }
    }

    fn table(&self, mode: Mode) -> &'static [AtomicU64; 1 << 16] {
        // SAFETY: The table lies within the cache, which is never unmapped.
        unsafe { &*(self.landmarks(mode).table as *const _) }
    }

    /// Copies what has been assembled into the cache.
    fn commit(&mut self) {
        for Assembler { origin, code } in [&mut self.output.hot, &mut self.output.cold] {
            if !code.is_empty() {
                // SAFETY: `check_room` keeps this within the cache, after all code that any thread can reach.
                unsafe { std::ptr::copy_nonoverlapping(code.as_ptr(), *origin as *mut u8, code.len()) };
                *origin += code.len() as u64;
                code.clear();
            }
        }
    }

    fn check_room(&self, bytes: u64) -> Result<(), CacheFull> {
        let fits = |code: &Assembler, end| code.here() + bytes < self.output.base + end;
        if fits(&self.output.hot, COLD_START) && fits(&self.output.cold, CACHE_BYTES) { Ok(()) } else { Err(CacheFull) }
    }

    fn source(&self, translation: &Translation) -> Source<'_> {
        let Translation { address, ref code, route, watched, .. } = *translation;
        Source { address, code: &self.sources[code.start as usize..code.end as usize], route, watched }
    }

    /// Where the translation of the block at `address` starts, if one is in use.
    pub fn find(&self, mode: Mode, address: u64) -> Option<u64> {
        let entry = self.entries[mode as usize].get(&address).filter(|entry| !entry.is_suspended)?;
        Some(self.translations[entry.translation as usize].start)
    }

    /// Takes a suspended translation back into use, if `holds` says that its code and mutability are as they were.
    pub fn revive(&mut self, mode: Mode, address: u64, holds: impl FnOnce(Source, Mutability) -> bool) -> Option<u64> {
        let translation = &self.translations[self.entries[mode as usize].get(&address)?.translation as usize];
        if !holds(self.source(translation), translation.mutability) {
            self.discard_block(mode, address);
            return None;
        }
        self.entries[mode as usize].get_mut(&address)?.is_suspended = false;
        Some(translation.start)
    }

    /// Translates a block, in place of any earlier translation. Returns where it starts. An indirect branch has led to
    /// it if `is_looked_up`.
    pub fn add(&mut self, request: Request, is_looked_up: bool) -> Result<u64, CacheFull> {
        self.check_room(MAX_TRANSLATION_BYTES)?;
        let Request { mode, plan, source: Source { address, code, route, watched }, mutability, .. } = request;
        let landmarks = self.landmarks(mode);
        let earlier = self.entries[mode as usize].get(&address);
        let has_landing_pad = is_looked_up || earlier.is_some_and(|entry| entry.has_landing_pad);
        let last_link = earlier.and_then(|entry| entry.last_link);
        if route != Route::Basic {
            self.output.hot.align(FETCH_BYTES);
        }
        // A pad that falls through into its block saves a jump.
        let pad = has_landing_pad.then(|| self.start_landing_pad(mode, address));
        let start = self.output.hot.here();
        BlockWriter::new(&mut self.output, landmarks, request).write();
        self.commit();

        let entry =
            Entry { translation: self.translations.len() as u32, is_suspended: false, has_landing_pad, last_link };
        self.entries[mode as usize].insert(address, entry);
        let first_byte = self.sources.len() as u32;
        self.sources.extend_from_slice(code);
        let code = first_byte..self.sources.len() as u32;
        self.translations.push(Translation { start, address, span: plan.span(), code, route, watched, mutability });
        self.link_new_code(mode);
        self.links_from(last_link).for_each(|link| self.point(link.site, start));
        pad.inspect(|&pad| self.table(mode)[address as u16 as usize].store(pad, Release));
        Ok(start)
    }

    /// Sees to it that a thread needn't leave the cache again for `reason`, to get to the translation of `address`.
    pub fn connect(&mut self, mode: Mode, reason: Reason, address: u64) -> Result<(), CacheFull> {
        if let Reason::Unlinked(site) = reason {
            self.link(mode, site, address);
        } else if reason == Reason::Lookup
            && let Some(entry) = self.entries[mode as usize].get_mut(&address)
            && !std::mem::replace(&mut entry.has_landing_pad, true)
        {
            self.check_room(MAX_TRANSLATION_BYTES)?;
            let pad = self.start_landing_pad(mode, address);
            self.commit();
            self.link_new_code(mode);
            self.table(mode)[address as u16 as usize].store(pad, Release);
        }
        Ok(())
    }

    fn start_landing_pad(&mut self, mode: Mode, address: u64) -> u64 {
        self.resume_routine(mode);
        let pad = self.output.hot.here();
        self.output.landing_pad(address, self.table(mode)[address as u16 as usize].load(Relaxed));
        pad
    }

    fn link_new_code(&mut self, mode: Mode) {
        while let Some((site, target)) = self.output.links.pop() {
            self.link(mode, site, target);
        }
    }

    /// Points the jump at `site` at the translation of `target`, if there is one and no other thread has done so.
    fn link(&mut self, mode: Mode, site: u32, target: u64) {
        let [opcode, displacement @ ..] = self.jump_at(site);
        let stub = (site + 4).wrapping_add(u32::from_le_bytes(displacement));
        if opcode != NOPS[JUMP_BYTES][0]
            && u64::from(stub) >= COLD_START
            && let Some(entry) = self.entries[mode as usize].get_mut(&target).filter(|entry| !entry.is_suspended)
        {
            let index = self.free_links.pop().unwrap_or(self.links.len() as u32);
            let link = Link { site, stub, previous: entry.last_link.replace(index) };
            match self.links.get_mut(index as usize) {
                Some(place) => *place = link,
                None => self.links.push(link),
            }
            let start = self.translations[entry.translation as usize].start;
            self.point(site, start);
        }
    }

    fn links_from(&self, last: Option<u32>) -> impl Iterator<Item = Link> {
        let link = |index: Option<u32>| index.map(|index| self.links[index as usize]);
        std::iter::successors(link(last), move |later| link(later.previous))
    }

    /// The last byte of a jump's opcode, and its displacement.
    fn jump_at(&self, site: u32) -> [u8; JUMP_BYTES] {
        // SAFETY: The bytes lie in the cache, and nobody else patches it meanwhile.
        unsafe { *((self.output.base + u64::from(site) % CACHE_BYTES - 1) as *const [u8; JUMP_BYTES]) }
    }

    fn point(&self, site: u32, target: u64) {
        let address = self.output.base + u64::from(site);
        let mut jump = self.jump_at(site);
        let is_conditional = jump[0] >> 4 == 8;
        let distance = target.wrapping_sub(address + 4) as u32;
        if distance == 0 && !is_conditional {
            return patch(address - 1, NOPS[JUMP_BYTES]);
        }
        jump[0] = if is_conditional { jump[0] } else { JUMP };
        jump[1..].copy_from_slice(&distance.to_le_bytes());
        patch(address - 1, &jump);
    }

    /// Stops the use of every translation of code in `addresses`. It can be [revived](Self::revive).
    pub fn suspend(&mut self, addresses: Range<u64>) {
        for mode in [Mode::Recording, Mode::Counting] {
            self.blocks_in(mode, &addresses).into_iter().for_each(|address| self.suspend_block(mode, address));
        }
    }

    /// Stops the use of every translation of code in `addresses`, for good.
    pub fn discard(&mut self, addresses: Range<u64>) {
        for mode in [Mode::Recording, Mode::Counting] {
            self.blocks_in(mode, &addresses).into_iter().for_each(|address| self.discard_block(mode, address));
        }
    }

    fn blocks_in(&self, mode: Mode, addresses: &Range<u64>) -> Vec<u64> {
        let starts = addresses.start.saturating_sub(REACH)..addresses.end.saturating_add(REACH);
        let overlaps = |span: &Range<u64>| span.start < addresses.end && addresses.start < span.end;
        let near = self.entries[mode as usize].range(starts);
        near.filter(|(_, it)| overlaps(&self.translations[it.translation as usize].span)).map(|(&it, _)| it).collect()
    }

    fn suspend_block(&mut self, mode: Mode, address: u64) {
        let Some(entry) = self.entries[mode as usize].get_mut(&address) else { return };
        entry.is_suspended = true;
        let mut next = entry.last_link.take();
        while let Some(index) = next {
            let link = self.links[index as usize];
            self.point(link.site, self.output.base + u64::from(link.stub));
            self.free_links.push(index);
            next = link.previous;
        }
    }

    pub fn discard_block(&mut self, mode: Mode, address: u64) {
        self.suspend_block(mode, address);
        self.discarded += usize::from(self.entries[mode as usize].remove(&address).is_some());
    }

    pub fn locate_fault(&self, address: u64) -> Option<FaultSite<'_>> {
        let translation =
            &self.translations[self.translations.partition_point(|it| it.start <= address).checked_sub(1)?];
        let (checkpoints, offset) = (&self.output.checkpoints, (address - self.output.base) as u32);
        let checkpoint = checkpoints[checkpoints.partition_point(|it| it.offset_in_cache <= offset).checked_sub(1)?];
        let source = self.source(translation);
        Some(FaultSite {
            done: Source { code: source.code.get(..checkpoint.bytes_done.into())?, ..source },
            pc: translation.address.wrapping_add_signed(checkpoint.distance.into()),
            registers: checkpoint.registers,
        })
    }
}

/// Replaces a few bytes of the cache with one store, so that a thread that runs them sees the old ones or the new.
fn patch(address: u64, bytes: &[u8]) {
    let window = address.min(address / FETCH_BYTES * FETCH_BYTES + FETCH_BYTES - 8);
    assert!(is_translated_code(window));
    // SAFETY: The window lies in the cache, which is written only by the holder of the process's lock.
    unsafe {
        let mut word = (window as *const [u8; 8]).read();
        word[(address - window) as usize..][..bytes.len()].copy_from_slice(bytes);
        asm!("mov [{}], {}", in(reg) window, in(reg) u64::from_le_bytes(word), options(nostack));
    }
}
