//! Attributes each miss, fetch and write-back to a buffer.

use core::mem;

use heapless::VecView;

use super::Cost;
use crate::cache::{Direction, Lookup, Probe};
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
    line_bytes: usize,
    /// The buffer that was accessed last. The fetch or write-through that follows is attributed to it.
    accessed: Option<usize>,
}

impl<'r> Ledger<'r> {
    pub fn new(accounts: &'r mut VecView<Declared<Account>>, line_bytes: usize) -> Self {
        accounts.clear();
        Self { accounts, total: Cost::default(), line_bytes, accessed: None }
    }

    pub fn reset_counts(&mut self) {
        self.total = Cost::default();
        self.accounts.iter_mut().for_each(|account| account.state.cost = Cost::default());
    }

    fn charge(&mut self, account: Option<usize>, item: impl Fn(&mut Cost) -> &mut u64) {
        *item(&mut self.total) += 1;
        if let Some(account) = account.and_then(|index| self.accounts.get_mut(index)) {
            *item(&mut account.state.cost) += 1;
        }
    }

    /// Notes whether the latest access left its line dirty.
    fn mark(&mut self, address: usize, dirty: bool) {
        let line = Extent::new(address, 1).whole_lines(self.line_bytes);
        if let Some(dirtied) = self.accessed.and_then(|index| self.accounts.get_mut(index)?.dirtied(line)) {
            *dirtied = dirty;
        }
    }

    /// Finds the buffer that a write-back is attributed to: the first declared of those that dirtied the line. It also
    /// clears their flags.
    fn settle(&mut self, line: Extent) -> Option<usize> {
        let mut payer = None;
        for (index, account) in self.accounts.iter_mut().enumerate() {
            if account.extent.overlaps(line) && account.dirtied(line).is_none_or(mem::take) {
                payer = payer.or(Some(index));
            }
        }
        payer
    }
}

impl Probe for Ledger<'_> {
    fn access(&mut self, _level: usize, kind: AccessKind, address: u64, _bytes: u32, lookup: Lookup) {
        let address = address as usize;
        self.accessed = self.accounts.iter().position(|account| account.holds(address));
        self.charge(self.accessed, |cost| &mut cost.accesses);
        if lookup == Lookup::Miss {
            self.charge(self.accessed, |cost| &mut cost.misses);
        }
        if kind == AccessKind::Store {
            self.mark(address, true);
        }
    }

    fn traffic(&mut self, _level: usize, direction: Direction, address: u64, _bytes: u32) {
        match direction {
            Direction::Fetch => self.charge(self.accessed, |cost| &mut cost.fetches),
            Direction::PassDown => {
                self.mark(address as usize, false);
                self.charge(self.accessed, |cost| &mut cost.write_throughs);
            }
            Direction::WriteBack => {
                let payer = self.settle(Extent::new(address as usize, self.line_bytes));
                self.charge(payer, |cost| &mut cost.write_backs);
            }
        }
    }
}
