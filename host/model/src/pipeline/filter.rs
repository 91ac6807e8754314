//! The lines in one core's first-level caches, in a table that settles a hit in a dozen instructions.
//!
//! The table is indexed by address, and has a slot for each granule. A slot's key is the address of its line, with the
//! number of the granule's data in the top 16 bits. A [`Step`](super::blocks::Step) adds the data that it expects to its
//! last address in the same way. So one comparison shows that the step hits, that it stays within the line, and that it is
//! counted for the right data. All that is then left is to write the time into the line's frame.

use std::ops::Range;

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;

use crate::attribute::{GRANULE, LINE, LineOwners};
use crate::machine::Machine;
use crate::simulate::{Directory, FirstLevel, Frame, SPARE_FRAME, UseTimes};
use crate::stream::{ADDRESS_BITS, DataId, OWN_ADDRESS};

/// With several times as many entries as a cache has lines, few of those lines want the same one.
const ENTRIES: usize = 4096;
const SLOTS_PER_ENTRY: usize = (LINE / GRANULE) as usize;
/// The position of a slot fixes this bit of its line's address. So the key can have it flipped, to say that a store to the
/// line would change something. The lowest such bit is needed to tell a line from the next.
pub(super) const READ_ONLY: u64 = 2 * LINE;
/// This many lines are 256 MiB of code.
const CODE_LINES: usize = 1 << 22;

/// The number of a line of code. Each block knows those of its lines, so code needs no keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CodeLine(u32);

impl CodeLine {
    /// The lines that come too late for a number of their own share this one, and are never in the table.
    const UNNUMBERED: Self = Self(EarlyLine::ABSENT.0 as u32);

    pub fn after(earlier_lines: usize) -> Self {
        let number = earlier_lines + 2;
        if number < CODE_LINES { Self(number as u32) } else { Self::UNNUMBERED }
    }

    pub fn early(self) -> Option<EarlyLine> {
        self.0.try_into().ok().map(EarlyLine)
    }
}

/// A [`CodeLine`] whose number is low enough to be looked up without a check. Most programs have no others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EarlyLine(u16);

impl EarlyLine {
    /// These two stand for no line. The first is always in the table, and the second never.
    pub const PRESENT: Self = Self(0);
    pub const ABSENT: Self = Self(1);
}

/// An empty slot is all zeros.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(16))]
pub(super) struct Slot {
    pub key: u64,
    pub frame: Frame,
}

/// The line that a frame of a cache had when it was last put into the table.
#[derive(Clone, Copy, Zeroable)]
struct Tenant {
    /// For a line of code, this is its number.
    address: u64,
    /// The frame of its page in the TLB, or 0. A hit doesn't write the time there, so that must be brought up to date.
    page: Frame,
    is_present: bool,
}

#[derive(Zeroable)]
#[repr(C, align(64))]
pub(super) struct Filter {
    /// This comes first, so that compiled code needs no offset for it.
    data: [Slot; ENTRIES * SLOTS_PER_ENTRY],
    /// The frame of each line of code, or 0.
    code: [Frame; CODE_LINES],
    pub times: UseTimes,
    /// These two have an entry for each frame.
    tenants: [Tenant; 1 << Frame::BITS],
    lines_of_page: [u16; 1 << Frame::BITS],
    /// The frames of the caches are below this, counted from their level's first.
    frames_used: usize,
    /// What is added to the addresses here to make the model's.
    pub address_space: u64,
}

#[inline(always)]
fn entry(address: u64) -> usize {
    (address / LINE) as usize % ENTRIES
}

impl Slot {
    /// A quicker test than [`data`](Self::data). It can take an empty slot for that of a line near address 0.
    #[inline(always)]
    pub fn has_line_of(self, address: u64) -> bool {
        (self.key ^ address) & OWN_ADDRESS & !READ_ONLY < LINE
    }

    /// The data of the granule, if the slot is for this address. For a store, the line must be writable as well.
    #[inline(always)]
    pub fn data(self, address: u64, is_store: bool) -> Option<DataId> {
        let difference = (self.key ^ address) & OWN_ADDRESS & if is_store { !0 } else { !READ_ONLY };
        DataId::from_tag((self.key >> ADDRESS_BITS) as u16).filter(|_| difference < LINE)
    }
}

impl Filter {
    /// These bits of an address are the offset of its slot.
    pub const SLOT_MASK: i32 = ((ENTRIES * SLOTS_PER_ENTRY - 1) * size_of::<Slot>()) as i32;

    /// The offset of the frame of a line of code.
    pub fn offset_of_code(CodeLine(number): CodeLine) -> i32 {
        (std::mem::offset_of!(Self, code) + size_of::<Frame>() * (number as usize % CODE_LINES)) as i32
    }

    pub fn new(machine: &Machine) -> Box<Self> {
        let mut filter: Box<Self> = bytemuck::zeroed_box();
        filter.code[usize::from(EarlyLine::PRESENT.0)] = SPARE_FRAME;
        let caches = machine.levels[..1].iter().chain(&machine.instruction_cache);
        filter.frames_used = caches.map(|cache| Directory::frames(&cache.config)).max().unwrap_or(0);
        filter
    }

    #[inline(always)]
    pub fn data_slot(&self, address: u64) -> Slot {
        self.data[(address / GRANULE) as usize % self.data.len()]
    }

    #[inline(always)]
    pub fn code_frame(&self, CodeLine(number): CodeLine) -> Frame {
        self.code[number as usize % CODE_LINES]
    }

    /// Writes a time into the frames of some lines of code. Returns false, and changes nothing, if any is missing.
    #[inline(always)]
    pub fn use_code<const COUNT: usize>(&mut self, lines: [EarlyLine; COUNT], now: u64) -> bool {
        let frames = lines.map(|EarlyLine(number)| self.code[usize::from(number)]);
        // Every frame of code has this bit, and so has the spare one.
        let are_present = frames.into_iter().fold(FirstLevel::Code as Frame, |all, frame| all & frame) != 0;
        if are_present {
            frames.into_iter().for_each(|frame| self.times.of_frame[usize::from(frame)] = now);
        }
        are_present
    }

    #[inline(always)]
    fn data_entry(&mut self, address: u64) -> &mut [Slot; SLOTS_PER_ENTRY] {
        &mut self.data.as_chunks_mut().0[entry(address)]
    }

    /// Lets go of the line that a frame has had. Call this before the frame's next use is recorded.
    #[inline(always)]
    pub fn release(&mut self, level: FirstLevel, frame: Frame) {
        let tenant = &mut self.tenants[usize::from(frame)];
        if !std::mem::take(&mut tenant.is_present) {
            return;
        }
        let Tenant { address, page, .. } = *tenant;
        if level == FirstLevel::Code {
            return self.code[address as usize % CODE_LINES] = 0;
        }
        // Another line may have taken the entry meanwhile. It comes back at its next use, which is cheaper than to look.
        self.data_entry(address).iter_mut().for_each(|slot| slot.key = 0);
        if page != 0 {
            self.pass_time_to_page(frame, page);
            self.lines_of_page[usize::from(page)] -= 1;
        }
    }

    #[inline(always)]
    fn pass_time_to_page(&mut self, frame: Frame, page: Frame) {
        let times = &mut self.times.of_frame;
        times[usize::from(page)] = times[usize::from(page)].max(times[usize::from(frame)]);
    }

    /// The frame must have been released.
    #[inline(always)]
    pub fn add_code(&mut self, line: CodeLine, frame: Frame) {
        if line != CodeLine::UNNUMBERED {
            self.code[line.0 as usize % CODE_LINES] = frame;
            self.add_tenant(frame, line.0.into(), 0);
        }
    }

    /// The frame must have been released. `page` is the frame of its page in the TLB, or 0.
    #[inline(always)]
    pub fn add_data(&mut self, address: u64, frame: Frame, page: Frame, is_writable: bool, owners: LineOwners) {
        let line = (address / LINE * LINE) ^ if is_writable { 0 } else { READ_ONLY };
        *self.data_entry(address) = owners.tags().map(|tag| Slot { key: tag | line, frame });
        self.add_tenant(frame, address, page);
        if page != 0 {
            self.lines_of_page[usize::from(page)] += 1;
        }
    }

    /// Notes that a store to the line of an address in the table would change nothing any more.
    #[inline(always)]
    pub fn make_writable(&mut self, address: u64) {
        self.data_entry(address).iter_mut().for_each(|slot| slot.key ^= READ_ONLY);
    }

    /// Gives new owners to the line at one of the model's addresses, if it is in the table.
    #[inline(always)]
    pub fn change_owners(&mut self, address: u64, owners: impl FnOnce() -> LineOwners) {
        let address = address.wrapping_sub(self.address_space);
        if address <= OWN_ADDRESS && self.data_slot(address).data(address, false).is_some() {
            for (slot, tag) in self.data_entry(address).iter_mut().zip(owners().tags()) {
                slot.key = slot.key & OWN_ADDRESS | tag;
            }
        }
    }

    #[inline(always)]
    fn add_tenant(&mut self, frame: Frame, address: u64, page: Frame) {
        self.tenants[usize::from(frame)] = Tenant { address, page, is_present: true };
    }

    pub fn frames(&self, level: FirstLevel) -> Range<Frame> {
        level as Frame..level as Frame + self.frames_used as Frame
    }

    /// The address of a frame's line, if it is in the table.
    #[inline(always)]
    pub fn tenant(&self, frame: Frame) -> Option<u64> {
        Some(&self.tenants[usize::from(frame)]).filter(|tenant| tenant.is_present).map(|tenant| tenant.address)
    }

    /// Releases the lines of a page, which brings the page's time up to date. Returns false if it has none.
    #[inline(always)]
    pub fn release_page(&mut self, page: Frame) -> bool {
        let has_lines = self.lines_of_page[usize::from(page)] > 0;
        for frame in self.frames(FirstLevel::Data).take_while(|_| has_lines) {
            if self.tenants[usize::from(frame)].page == page {
                self.release(FirstLevel::Data, frame);
            }
        }
        has_lines
    }

    pub fn release_all(&mut self) {
        for level in [FirstLevel::Code, FirstLevel::Data] {
            self.frames(level).for_each(|frame| self.release(level, frame));
        }
    }

    /// Releases the line at one of the model's addresses, from both caches.
    pub fn release_line(&mut self, address: u64, code_lines: &FxHashMap<u64, CodeLine>) {
        self.release_data(&(address..address + 1));
        if let Some(&line) = code_lines.get(&address.wrapping_sub(self.address_space)) {
            self.release(FirstLevel::Code, self.code_frame(line));
        }
    }

    /// Releases the lines of the data cache that hold any of these addresses of the model.
    #[inline]
    pub fn release_data(&mut self, addresses: &Range<u64>) {
        let [start, end] =
            [addresses.start, addresses.end].map(|it| it.saturating_sub(self.address_space).min(1 << ADDRESS_BITS));
        let lines = start / LINE..end.div_ceil(LINE);
        if lines.end.saturating_sub(lines.start) > self.frames_used as u64 {
            for frame in self.frames(FirstLevel::Data) {
                if self.tenant(frame).is_some_and(|address| lines.contains(&(address / LINE))) {
                    self.release(FirstLevel::Data, frame);
                }
            }
            return;
        }
        for address in lines.map(|line| line * LINE) {
            let slot = self.data_slot(address);
            if slot.data(address, false).is_some() {
                self.release(FirstLevel::Data, slot.frame);
            }
        }
    }
}
