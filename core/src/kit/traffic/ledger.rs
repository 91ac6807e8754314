//! Attributes each miss, fetch and write-back to a buffer, and prices it by the memory map.

use core::mem;

use heapless::VecView;

use super::Cost;
use crate::cache::internals::Outcome;
use crate::cache::{Caching, Lookup, MemoryMap};
use crate::kit::Extent;
use crate::kit::declared::Declared;
use crate::memory::AccessKind;

#[derive(Default)]
pub(super) struct Account {
    pub cost: Cost,
    /// Whether the buffer has dirtied its first line and its last, the only two that it can share.
    dirtied_ends: [bool; 2],
}

impl Declared<Account> {
    /// The flag that says whether the buffer has dirtied `line`, if that is the buffer's first or last line.
    fn dirtied(&mut self, line: Extent) -> Option<&mut bool> {
        let ends = [self.extent.address, self.extent.addresses().end.wrapping_sub(1)];
        let end = ends.iter().position(|end| line.addresses().contains(end))?;
        self.state.dirtied_ends.get_mut(end)
    }
}

pub(super) struct Ledger<'r> {
    pub accounts: &'r mut VecView<Declared<Account>>,
    pub total: Cost,
    pub map: Option<MemoryMap<'r>>,
    line_bytes: usize,
}

impl<'r> Ledger<'r> {
    pub fn new(accounts: &'r mut VecView<Declared<Account>>, line_bytes: usize) -> Self {
        accounts.clear();
        Self { accounts, total: Cost::default(), map: None, line_bytes }
    }

    pub fn reset_counts(&mut self) {
        self.total = Cost::default();
        self.accounts.iter_mut().for_each(|account| account.state.cost = Cost::default());
    }

    pub fn caching_at(&self, address: u64) -> Caching {
        self.map.and_then(|map| map.region_at(address)).map_or(Caching::WriteBack, |region| region.caching)
    }

    /// Enters an access that lies within one line, with the fetch and the write-through that it causes.
    pub fn enter_cached(&mut self, kind: AccessKind, address: u64, outcome: &Outcome) {
        let (account, line) = (self.account_at(address), Extent::new(address as usize, 1).whole_lines(self.line_bytes));
        if kind == AccessKind::Store
            && let Some(dirtied) = account.and_then(|index| self.accounts.get_mut(index)?.dirtied(line))
        {
            *dirtied = !outcome.pass_down;
        }
        let cost = Cost {
            accesses: 1,
            misses: (outcome.lookup == Lookup::Miss).into(),
            fetches: outcome.fetch.into(),
            write_throughs: outcome.pass_down.into(),
            estimated_stall_cycles: self.cycles(address, outcome.fetch, outcome.pass_down),
            ..Cost::default()
        };
        self.charge(account, cost);
    }

    /// Enters an access that doesn't go through the cache.
    pub fn enter_uncached(&mut self, kind: AccessKind, address: u64) {
        let estimated_stall_cycles = self.cycles(address, kind == AccessKind::Load, kind == AccessKind::Store);
        self.charge(self.account_at(address), Cost { accesses: 1, estimated_stall_cycles, ..Cost::default() });
    }

    /// Charges a write-back to the first declared of the buffers that dirtied the line, and clears their flags.
    pub fn enter_write_back(&mut self, address: u64) {
        let (line, mut payer) = (Extent::new(address as usize, self.line_bytes), None);
        for (index, account) in self.accounts.iter_mut().enumerate() {
            if account.extent.overlaps(line) && account.dirtied(line).is_none_or(mem::take) {
                payer = payer.or(Some(index));
            }
        }
        let estimated_stall_cycles = self.cycles(address, false, true);
        self.charge(payer, Cost { write_backs: 1, estimated_stall_cycles, ..Cost::default() });
    }

    fn account_at(&self, address: u64) -> Option<usize> {
        self.accounts.iter().position(|account| account.holds(address as usize))
    }

    fn cycles(&self, address: u64, reads: bool, writes: bool) -> u64 {
        let Some(region) = self.map.and_then(|map| map.region_at(address)) else { return 0 };
        u64::from(if reads { region.miss_cycles } else { 0 }) + u64::from(if writes { region.write_cycles } else { 0 })
    }

    fn charge(&mut self, account: Option<usize>, cost: Cost) {
        self.total.add(&cost);
        if let Some(account) = account.and_then(|index| self.accounts.get_mut(index)) {
            account.state.cost.add(&cost);
        }
    }
}
