//! Gives what the checker finds its transfer and its offending access, and keeps each such hazard once.

use rustc_hash::FxHashMap;
use tilewright_core::kit::internals::{Finding, Flow};
use tilewright_core::kit::{HazardKind, Operation};

use super::lines::{LINE_BYTES, Lines, Site, Started};
use super::stacks::Place;
use super::summary::AccessRole;
use crate::dma_event::Sharing;

/// A controller that runs beside the CPU may move a byte just between a store and its clean, or between an invalidate and its
/// load. It or the CPU then sees a value that is a moment old, as with any such sharing. Missing maintenance shows in
/// every round instead. So such a hazard counts if it arises at least once in so many maintenances of its line.
const MOST_MAINTENANCES_FOR_HAZARD: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub kind: HazardKind,
    pub address: u32,
    pub transfer: Option<Started>,
    pub access: Option<Site>,
    pub lost_store: Option<Place>,
    /// For a hazard that may be a coincidence: how often it has arisen, and the line's maintenances when it last did.
    rounds: Option<(u32, u32)>,
}

impl Found {
    /// `previous` is the transfer that had the line before the one that is being checked, and `is_passing` says that the
    /// latter moves the bytes at a moment that the CPU hasn't chosen.
    pub fn new(finding: Finding<Site>, previous: Option<Started>, is_passing: bool, lines: &Lines) -> Option<Self> {
        let Finding { kind, operation, at, .. } = finding;
        let address = finding.address as u32;
        let (line, tracked) = (lines.line(address), lines.tracked(address)?);
        let holds = |it: &Started, address: u32| it.buffer.span.addresses().contains(&address.into());
        let transfer = match (kind, operation) {
            (_, Operation::DmaRead) => tracked.reader,
            (HazardKind::Race, Operation::Store) => tracked.writer.filter(|it| holds(it, address)).or(tracked.reader),
            _ => tracked.writer.or(tracked.reader),
        };
        let store_to = |address: u32| Site {
            place: line.stores[(address % LINE_BYTES / 4) as usize],
            address,
            role: AccessRole::Store,
        };
        let access = match (kind, operation) {
            (HazardKind::Unreachable, _) => None,
            (HazardKind::Race, Operation::DmaRead | Operation::DmaWrite) => {
                // SPI may receive into the very buffer that it sends, since each byte is sent before it is replaced.
                let (other, this) = (previous?, transfer?.buffer);
                let is_in_place = other.buffer.flow != this.flow && other.buffer.span.address == this.span.address;
                let site = Site { place: other.place, address, role: AccessRole::Start };
                Some((!is_in_place && !is_passing).then_some(site)?)
            }
            (HazardKind::MissingBarrier, _) => tracked.unfinished_clean.or(Some(store_to(address))),
            (HazardKind::MissingClean, _) => Some(store_to(address)),
            (HazardKind::EvictionOverwrite, Operation::DmaWrite) => {
                let dirty =
                    crate::bits::ones(line.dirty.into()).map(|byte| address - address % LINE_BYTES + byte as u32);
                dirty.min_by_key(|&byte| !transfer.is_some_and(|it| holds(&it, byte))).map(store_to)
            }
            // The checker keeps one place for all of a line's losses, which a loss of the other kind may have replaced.
            (HazardKind::DirtyDiscarded, _) => tracked.last_discard,
            (HazardKind::EvictionOverwrite, _) => Some(at.filter(|site| site.role == AccessRole::Store)?),
            _ => at,
        };
        // Without a transfer, a change of caching is no matter for this check.
        if transfer.is_none() && kind != HazardKind::DirtyDiscarded {
            return None;
        }
        let runs_beside =
            transfer.is_some_and(|it| it.buffer.sharing != Sharing::Exclusive && it.buffer.flow == Flow::ToMemory);
        let may_be_coincidence = match kind {
            HazardKind::StaleRead | HazardKind::SpeculativeFill => runs_beside,
            HazardKind::MissingClean => {
                is_passing && transfer.is_some_and(|it| it.buffer.sharing != Sharing::Exclusive)
            }
            _ => false,
        };
        let lost_store = (kind == HazardKind::DirtyDiscarded).then(|| store_to(address).place);
        let rounds = may_be_coincidence.then_some((1, tracked.maintenances));
        Some(Self { kind, address, transfer, access, lost_store, rounds })
    }

    /// Whether it comes from an invalidate of the whole cache.
    pub fn is_wholesale(&self) -> bool {
        self.access.is_some_and(|site| site.role == AccessRole::InvalidateAll)
    }

    pub fn is_coincidence(&self, lines: &Lines) -> bool {
        let maintenances = lines.tracked(self.address).map_or(0, |tracked| tracked.maintenances);
        self.rounds.is_some_and(|(rounds, _)| rounds.saturating_mul(MOST_MAINTENANCES_FOR_HAZARD) < maintenances)
    }
}

/// What tells one hazard from another.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: HazardKind,
    line: u32,
    access: Option<Place>,
    start: Option<Place>,
    may_be_coincidence: bool,
}

#[derive(Default)]
pub(super) struct Findings {
    pub found: Vec<Found>,
    positions: FxHashMap<Key, usize>,
    pub is_full: bool,
}

impl Findings {
    /// A hazard is kept for each line that it arises in, up to this many in all.
    pub const MOST: usize = 1 << 16;

    /// Makes the hazards so far final, because the lines that they were found in are about to be forgotten.
    pub fn conclude(&mut self, lines: &Lines) {
        self.found.retain(|found| !found.is_coincidence(lines));
        self.found.iter_mut().for_each(|found| found.rounds = None);
        self.positions.clear();
    }

    pub fn add(&mut self, new: Found) {
        // An invalidate of the whole cache is one fault, however many lines it loses.
        let is_wholesale = new.is_wholesale();
        let key = Key {
            kind: new.kind,
            line: if is_wholesale { 0 } else { new.address / LINE_BYTES },
            access: new.access.map(|site| site.place),
            start: new.transfer.map(|transfer| transfer.place).filter(|_| !is_wholesale),
            may_be_coincidence: new.rounds.is_some(),
        };
        match self.positions.get(&key) {
            Some(&position) => {
                if let (Some((rounds, last)), Some((_, now))) = (&mut self.found[position].rounds, new.rounds) {
                    *rounds += u32::from(std::mem::replace(last, now) != now);
                }
            }
            None if self.found.len() == Self::MOST => self.is_full = true,
            None => {
                self.positions.insert(key, self.found.len());
                self.found.push(new);
            }
        }
    }
}
