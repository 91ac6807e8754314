//! Removes and cleans lines: for the program's cache maintenance, for inclusive levels, and for other cores.

use std::ops::{Range, RangeInclusive};

use tilewright_core::cache::{Maintenance, Scope};

use super::observer::{Observer, Operation, Request, SharingKind};
use super::state::Simulator;

impl<O: Observer> Simulator<'_, O> {
    /// Cleans or invalidates the data caches of every core, from the first level down.
    pub fn maintain(&mut self, operation: Maintenance, scope: Scope) {
        self.maintain_caches(0..self.data_caches, operation, scope);
    }

    /// Invalidates the instruction caches.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn invalidate_instructions(&mut self, scope: Scope) {
        self.maintain_caches(self.data_caches..self.caches.len(), Maintenance::Invalidate, scope);
    }

    fn maintain_caches(&mut self, ids: Range<usize>, operation: Maintenance, scope: Scope) {
        self.run_pending();
        let (first, last) = match scope {
            Scope::Range { bytes: 0, .. } => return,
            Scope::Range { address, bytes } => (address, address.saturating_add(bytes - 1)),
            _ => (0, u64::MAX),
        };
        for id in ids {
            self.observer.maintenance(self.caches[id].place, operation, scope);
            let lines = self.caches[id].lines_of(first, last);
            for line in self.caches[id].lines_to_maintain(operation, lines) {
                self.maintain_line(id, operation, line);
            }
        }
    }

    /// Returns whether the cache held the line.
    fn maintain_line(&mut self, id: usize, operation: Maintenance, line: u64) -> bool {
        let cache = &mut self.caches[id];
        let Some(resident) = cache.directory.find(line) else { return false };
        let (address, bytes) = (line << cache.line_shift, cache.line_bytes);
        if operation == Maintenance::Clean {
            cache.directory.clean(resident)
        } else {
            cache.directory.remove(resident)
        }
        self.newest.forget(address);
        if resident.dirty && operation != Maintenance::Invalidate {
            self.send(id, Request { operation: Operation::WriteBack, address, bytes });
        }
        true
    }

    /// Removes the line that an inclusive level has evicted from the nearer caches, and says whether any had it dirty.
    #[inline(never)]
    pub(super) fn back_invalidate(&mut self, id: usize, bytes: RangeInclusive<u64>) -> bool {
        let mut was_dirty = false;
        for position in 0..self.caches[id].nearer.len() {
            let nearer = self.caches[id].nearer[position];
            let cache = &mut self.caches[nearer];
            for line in cache.lines_of(*bytes.start(), *bytes.end()) {
                let Some(resident) = cache.directory.find(line) else { continue };
                let (address, bytes) = (line << cache.line_shift, cache.line_bytes);
                cache.directory.remove(resident);
                self.newest.forget(address);
                if resident.dirty {
                    // The data leaves together with the evicted line, so it is no access to the levels in between.
                    cache.counts.bytes_out += u64::from(bytes);
                    self.observer.traffic(cache.place, Request { operation: Operation::WriteBack, address, bytes });
                    was_dirty = true;
                }
            }
        }
        was_dirty
    }

    /// Keeps the other cores coherent with an access of the current one, which is about to reach its first level.
    #[inline(never)]
    pub(super) fn before_coherent_access(&mut self, request: Request) {
        let first = &self.caches[self.first];
        let resident = first.directory.find(request.address >> first.line_shift);
        if resident.is_none()
            && let Some(kind) = self.lost.regain(self.core, request)
        {
            match kind {
                SharingKind::True => self.sharing.true_sharing += 1,
                SharingKind::False => self.sharing.false_sharing += 1,
            }
            self.observer.sharing(kind);
        }
        if request.operation != Operation::Load {
            // No other core has a copy of a line that is dirty here.
            if !resident.is_some_and(|resident| resident.dirty) {
                self.snoop(Maintenance::CleanInvalidate, request.address);
            }
            self.lost.record_store(request);
        }
    }

    /// Applies an operation to one block in the private data caches of the other cores.
    #[inline(never)]
    pub(super) fn snoop(&mut self, operation: Maintenance, address: u64) {
        let [first, last] = self.lost.block_of(address);
        let mut others = self.cores_used & !(1 << self.core);
        while others != 0 {
            let core = others.trailing_zeros() as usize;
            others &= others - 1;
            let mut lost_a_line = false;
            for id in (core..self.private_levels * self.cores).step_by(self.cores) {
                for line in self.caches[id].lines_of(first, last) {
                    if self.maintain_line(id, operation, line) && operation != Maintenance::Clean {
                        self.observer.invalidated(self.caches[id].place, line << self.caches[id].line_shift);
                        lost_a_line = true;
                    }
                }
            }
            if lost_a_line {
                self.lost.lose(core, address);
            }
        }
    }
}
