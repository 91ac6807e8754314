//! Reads each trace, and has the accesses, the maintenance and the transfers in it checked.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tilewright_core::cache::{Caching, Maintenance, Scope};
use tilewright_core::kit::Extent;
use tilewright_core::kit::internals::{Flow, Start};
use tilewright_core::memory::AccessKind;

use super::findings::{Findings, Found};
use super::lines::{LINE_BYTES, Lines, Site, Started, mask_of, parts};
use super::stacks::{Place, Stacks};
use super::summary::{Access, AccessRole, Hazard, Master, Summary, Transfer};
use crate::config::CacheKind;
use crate::devices::DeviceKind;
use crate::dma_event::{Action, Assumed, Buffer, ChannelId, DmaEvent, Sharing, Span, Use};
use crate::trace::{Cursor, Record, Trace};

/// The lines of the largest data cache that a Cortex-M7 can have.
const MOST_FOLLOWED_LOSSES: usize = 2048;

/// What a controller has done.
struct Controller {
    kind: DeviceKind,
    facts: Master,
    /// The store that has last started any of its channels.
    last_start: Place,
    /// The end of the longest buffer at each address.
    used: BTreeMap<u32, u64>,
}

pub(crate) struct Monitor {
    /// Whether the data cache is one that DMA goes past.
    has_cache_in_core: bool,
    /// The address of each instruction, and that of each block's last one.
    instructions: Vec<u32>,
    block_ends: Vec<u32>,
    stacks: Stacks,
    lines: Lines,
    findings: Findings,
    /// By their position among the chip's devices.
    controllers: BTreeMap<u16, Controller>,
    starts: FxHashMap<ChannelId, Place>,
    unmodelled: BTreeSet<String>,
}

impl Monitor {
    /// Each controller comes with its position among the chip's devices.
    pub fn new(masters: impl Iterator<Item = (usize, DeviceKind, Master)>, has_cache_in_core: bool) -> Self {
        let controller = |(position, kind, facts)| {
            (position as u16, Controller { kind, facts, last_start: Place::default(), used: BTreeMap::new() })
        };
        let (instructions, block_ends, stacks, findings, starts, unmodelled) = Default::default();
        let (lines, controllers) = (Lines::new(), masters.map(controller).collect());
        Self { has_cache_in_core, instructions, block_ends, stacks, lines, findings, controllers, starts, unmodelled }
    }

    pub fn read(&mut self, trace: &Trace) {
        for block in trace.new_blocks() {
            let first = block.first_instruction as usize;
            self.instructions.resize(self.instructions.len().max(first + block.instructions.len()), 0);
            self.instructions[first..].iter_mut().zip(&block.instructions).for_each(|(it, code)| *it = code.start);
            self.block_ends.push(block.instructions.last().map_or(0, |code| code.start));
        }
        let mut cursor = Cursor::new(self.has_cache_in_core);
        while let Some(record) = trace.next_wanted(&mut cursor, &self.lines.tracked_bounds) {
            let block = cursor.block;
            match record {
                Record::Block { .. } => {}
                Record::Access { instruction, kind, address, bytes, caching } => {
                    let dirties = kind == AccessKind::Store && caching == Caching::WriteBack && self.has_cache_in_core;
                    if dirties || self.lines.is_near_tracked(address) {
                        self.access(self.place(instruction, block), kind, Span { address, bytes }, caching);
                    }
                }
                Record::Call { stack_pointer } => self.stacks.call(self.block_ends[block as usize], stack_pointer),
                Record::Return { stack_pointer } => self.stacks.leave(stack_pointer),
                _ => self.apply(record, self.place(trace.instruction_before(&cursor), block)),
            }
        }
    }

    /// What the core stores to enter a handler counts for the block before.
    #[inline(always)]
    fn place(&self, instruction: u32, block: u32) -> Place {
        let pc = self.instructions.get(instruction as usize).or_else(|| self.block_ends.get(block as usize));
        self.stacks.place(pc.copied().unwrap_or(0))
    }

    /// `place` is that of the last access, which for maintenance is the store that has asked for it.
    #[inline(never)]
    fn apply(&mut self, record: Record, place: Place) {
        match record {
            Record::Barrier => self.lines.barrier(),
            Record::Enter { context, .. } => {
                self.lines.barrier();
                self.stacks.switch_to(context);
                self.stacks.leave_all();
            }
            Record::Resume { context } => self.stacks.switch_to(context),
            Record::Maintain(CacheKind::Data, operation, scope) if self.has_cache_in_core => match scope {
                Scope::Range { address, .. } => self.maintain_line(address as u32, operation, place),
                _ => self.maintain_all(operation, place),
            },
            Record::Dma(event) => self.follow(event),
            _ => {}
        }
    }

    #[inline(always)]
    fn access(&mut self, place: Place, kind: AccessKind, span: Span, caching: Caching) {
        let caching = if self.has_cache_in_core && caching.is_cached() { caching } else { Caching::Uncached };
        if span.address % LINE_BYTES + span.bytes > LINE_BYTES {
            self.access_two_lines(place, kind, span, caching);
        } else if !self.access_quickly(place, kind, span, caching) {
            self.check_access(place, kind, span, caching);
        }
    }

    #[cold]
    fn access_two_lines(&mut self, place: Place, kind: AccessKind, span: Span, caching: Caching) {
        for part in parts(span.addresses()) {
            let span = Span { address: part.start as u32, bytes: (part.end - part.start) as u32 };
            if !self.access_quickly(place, kind, span, caching) {
                self.check_access(place, kind, span, caching);
            }
        }
    }

    /// Notes an access within one line, and says whether that is all that it needs.
    #[inline(always)]
    fn access_quickly(&mut self, place: Place, kind: AccessKind, span: Span, caching: Caching) -> bool {
        let (Span { address, bytes }, mask) = (span, mask_of(span.address, span.bytes));
        if kind == AccessKind::Load {
            let line = self.lines.line(address);
            return !line.is_tracked() || (mask & !line.checked_loads == 0 && line.caching == caching);
        }
        let Some(line) = self.lines.line_mut(address) else { return true };
        line.stores[(address % LINE_BYTES / 4) as usize] = place;
        line.stores[((address + (bytes - 1)) % LINE_BYTES / 4) as usize] = place;
        let is_enough = !line.is_tracked() || (line.is_quiet && line.caching == caching);
        line.dirty |= if is_enough && caching == Caching::WriteBack { mask } else { 0 };
        is_enough
    }

    #[inline(never)]
    fn check_access(&mut self, place: Place, kind: AccessKind, span: Span, caching: Caching) {
        let (mask, checked_loads) = (mask_of(span.address, span.bytes), self.lines.line(span.address).checked_loads);
        let role = if kind == AccessKind::Load { AccessRole::Load } else { AccessRole::Store };
        self.lines.check(span.addresses(), Some(caching), |checker, piece, line, _| {
            checker.at = Some(Site { place, address: span.address, role });
            if kind == AccessKind::Load {
                checker.load(piece);
                line.checked_loads = if checked_loads == u32::MAX { mask } else { checked_loads | mask };
            } else {
                checker.store(piece);
                line.dirty |= if caching == Caching::WriteBack { mask } else { 0 };
            }
        });
        self.collect(None, false);
    }

    fn maintain_line(&mut self, address: u32, operation: Maintenance, place: Place) {
        let role = if operation == Maintenance::Invalidate { AccessRole::Invalidate } else { AccessRole::Clean };
        self.maintain(operation, Site { place, address, role }, Some(Extent::new(address as usize, 1)));
    }

    fn maintain_all(&mut self, operation: Maintenance, place: Place) {
        let role = if operation == Maintenance::Invalidate { AccessRole::InvalidateAll } else { AccessRole::Clean };
        let mut losses = 0;
        for address in self.lines.listed() {
            let line = self.lines.line(address);
            let is_lost = role == AccessRole::InvalidateAll && line.dirty != 0;
            losses += usize::from(is_lost);
            // A loss may be that of a dead part of the stack, so it is followed as if its line had been named. One that is too many
            // to follow is reported at once, which is enough for all the rest.
            let named = (losses <= MOST_FOLLOWED_LOSSES).then(|| Extent::new(address as usize, 1));
            match line.is_tracked() || (is_lost && losses <= MOST_FOLLOWED_LOSSES + 1) {
                true => self.maintain(operation, Site { place, address, role }, named),
                false => self.lines.forget_stores(address),
            }
        }
        self.lines.prune_list(operation != Maintenance::Clean);
    }

    fn maintain(&mut self, operation: Maintenance, site: Site, named: Option<Extent>) {
        let address = u64::from(site.address - site.address % LINE_BYTES);
        self.lines.check(address..address + u64::from(LINE_BYTES), None, |checker, piece, line, tracked| {
            if site.role == AccessRole::Clean && line.dirty != 0 {
                checker.start_write_back(piece);
                tracked.unfinished_clean = Some(site);
            }
            if line.dirty != 0 && operation == Maintenance::Invalidate {
                tracked.last_discard = Some(site);
            }
            checker.at = Some(site);
            checker.maintain(piece, operation, named);
            (line.dirty, tracked.maintenances) = (0, tracked.maintenances.saturating_add(1));
        });
        self.collect(None, false);
    }

    fn follow(&mut self, DmaEvent { channel, action }: DmaEvent) {
        if action == Action::Reset {
            self.findings.conclude(&self.lines);
            self.lines = Lines::new();
            return self.stacks.leave_all();
        }
        let Some(controller) = self.controllers.get_mut(&channel.master) else { return };
        match action {
            Action::Start { pc } => {
                controller.facts.transfers += 1;
                if let Some(pc) = pc {
                    controller.last_start = self.stacks.place(pc);
                    self.starts.insert(channel, controller.last_start);
                }
            }
            Action::Use { operation, buffer, part, caching } => {
                if !matches!(operation, Use::Finish | Use::Release) {
                    let end = controller.used.entry(buffer.span.address).or_default();
                    *end = buffer.span.addresses().end.max(*end);
                }
                let place = self.starts.get(&channel).copied().unwrap_or(controller.last_start);
                let caching = if caching.is_cached() { caching } else { Caching::Uncached };
                self.use_memory(operation, Started { channel, place, buffer }, part, caching);
            }
            Action::Assume(Assumed::Pace) => controller.facts.has_assumed_pace = true,
            Action::Assume(Assumed::Data) => controller.facts.has_assumed_data = true,
            Action::Assume(Assumed::Nothing) => _ = self.unmodelled.insert(self.channel_name(channel)),
            Action::Reset => {}
        }
    }

    fn use_memory(&mut self, operation: Use, transfer: Started, span: Span, caching: Caching) {
        let Buffer { flow, sharing, .. } = transfer.buffer;
        let begins = !matches!(operation, Use::Watch | Use::Finish | Use::Release);
        let start = if operation == Use::InspectAtDoorbell { Start::Doorbell } else { Start::Register };
        for part in parts(span.addresses()) {
            let mut previous = None;
            self.lines.check(part, Some(caching), |checker, piece, _, tracked| {
                tracked.holds_descriptor |= operation == Use::Watch;
                if begins {
                    previous = tracked.latest().filter(|_| operation != Use::Refuse);
                    tracked.begin(transfer);
                    piece.is_beyond_dma = operation == Use::Refuse;
                    checker.begin(piece, flow, start);
                }
                if flow == Flow::ToMemory && matches!(operation, Use::Finish | Use::Pass) {
                    checker.written(piece);
                }
                match operation {
                    Use::Take if sharing == Sharing::Descriptor => checker.allow_polling(piece),
                    Use::Take | Use::Watch => {}
                    _ => checker.release(piece, flow),
                }
            });
            self.collect(previous, operation == Use::Pass);
        }
    }

    #[inline]
    fn collect(&mut self, previous: Option<Started>, is_passing: bool) {
        while let Some(finding) = self.lines.found.pop() {
            Found::new(finding, previous, is_passing, &self.lines).into_iter().for_each(|it| self.findings.add(it));
        }
    }

    fn channel_name(&self, ChannelId { master, number }: ChannelId) -> String {
        let Controller { kind, facts: Master { name, .. }, .. } = &self.controllers[&master];
        match kind {
            DeviceKind::Stm32Ethernet | DeviceKind::Stm32h7Ethernet => name.clone(),
            DeviceKind::Stm32StreamDma => format!("{name} stream {number}"),
            DeviceKind::Stm32g4Dma => format!("{name} channel {}", number + 1),
            _ => format!("{name} channel {number}"),
        }
    }

    fn hazard(&self, Found { kind, address, transfer, access, lost_store, .. }: Found, is_unread: bool) -> Hazard {
        // An invalidate may come before the transfer that it prepares for.
        let transfer = transfer.or_else(|| self.lines.tracked(address)?.latest());
        let transfer = transfer.filter(|_| access.is_none_or(|site| site.role != AccessRole::InvalidateAll));
        let transfer = transfer.map(|Started { channel, place, buffer }| Transfer {
            channel: self.channel_name(channel),
            call_stack: self.stacks.addresses(place),
            addresses: buffer.span.addresses(),
            writes: buffer.flow == Flow::ToMemory,
            sharing: buffer.sharing,
        });
        let access = access.map(|Site { place, address, role }| Access {
            role,
            address,
            call_stack: self.stacks.addresses(place),
        });
        let lost_store = lost_store.map(|place| self.stacks.addresses(place));
        Hazard { kind, address, transfer, access, lost_store, is_unread }
    }

    pub fn summary(&mut self) -> Summary {
        let unread = self.lines.unread_losses().into_iter().filter_map(|it| Found::new(it, None, false, &self.lines));
        let unread = unread.filter(|loss| loss.transfer.is_some() || loss.is_wholesale());
        let unread = unread.take(Findings::MOST).map(|it| self.hazard(it, true));
        let found = self.findings.found.iter().filter(|found| !found.is_coincidence(&self.lines));
        let master = |Controller { facts, used, .. }: &Controller| Master {
            used: used.iter().map(|(&start, &end)| start.into()..end).collect(),
            ..facts.clone()
        };
        Summary {
            masters: self.controllers.values().map(master).collect(),
            unmodelled: self.unmodelled.iter().cloned().collect(),
            hazards: found.map(|&found| self.hazard(found, false)).chain(unread).collect(),
            is_incomplete: self.lines.is_full || self.findings.is_full,
        }
    }
}
