//! A directory for LRU or FIFO with few ways. Each set is a short list of tags, newest first.

use core::mem::replace;
use core::ops::RangeInclusive;

use super::table::{Slot, Table};
use super::{Directory, Found, Intent, OnMiss, Resident};
use crate::cache::{CacheConfig, Lookup, Replacement};

/// What a slot's `line` holds here: twice the line's number, plus 2, plus 1 if it is dirty. Free slots come last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cache) struct Tag(u64);

impl Tag {
    const FREE: Self = Self(0);
    const DIRTY: u64 = 1;

    #[inline(always)]
    fn new(line: u64, dirty: bool) -> Self {
        Self(line.wrapping_add(1) << 1 | u64::from(dirty))
    }

    #[inline(always)]
    fn same_line(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0 & !Self::DIRTY) <= Self::DIRTY
    }

    #[inline(always)]
    pub fn is_dirty(self) -> bool {
        self.0 & Self::DIRTY != 0
    }

    #[inline(always)]
    pub fn resident(self, frame: u32) -> Option<Resident> {
        (self != Self::FREE).then(|| Resident { line: (self.0 >> 1).wrapping_sub(1), dirty: self.is_dirty(), frame })
    }
}

/// A line moves between slots as it ages, so this directory can't be used for a cache that holds data.
pub(in crate::cache) struct Stacks<'s> {
    table: Table<'s>,
    hits_refresh: bool,
}

impl<'s> Stacks<'s> {
    const MAX_WAYS: usize = 16;

    pub fn serves(config: &CacheConfig) -> bool {
        let by_age = matches!(config.policies().replacement, Replacement::Lru | Replacement::Fifo);
        // With lines of 8 bytes or more, a line number fits in a tag, and an aligned word fits in a line.
        by_age && config.ways() <= Self::MAX_WAYS && config.line_bytes() >= 8
    }

    pub(super) fn new(table: Table<'s>, replacement: Replacement) -> Self {
        Self { table, hits_refresh: replacement == Replacement::Lru }
    }

    #[inline(always)]
    pub fn is_lru(&self) -> bool {
        self.hits_refresh
    }

    /// Makes a line the newest of its set, moving the others back. Returns its tag on a hit, and on a miss the one
    /// that fell off the end.
    #[inline(always)]
    pub fn push(&mut self, line: u64, dirty: bool) -> (Lookup, Tag) {
        let (set, tag) = (self.table.set_of(line), Tag::new(line, dirty));
        let (mut slots, mut carried) = (self.table.set_mut(set), tag);
        let mut carry = |slot: &mut Slot| {
            carried = Tag(replace(&mut slot.line, carried.0));
            carried.same_line(tag)
        };
        // The loop is unrolled by hand, because the compiler doesn't unroll a loop that can stop early.
        let hit = loop {
            match slots {
                [a, b, c, d, rest @ ..] => {
                    if carry(a) || carry(b) || carry(c) || carry(d) {
                        break true;
                    }
                    slots = rest;
                }
                few => break few.iter_mut().any(carry),
            }
        };
        if !hit {
            return (Lookup::Miss, carried);
        }
        self.table[set].line = carried.0 | tag.0;
        (Lookup::Hit, Tag(carried.0 | tag.0))
    }

    /// Visits each slot that holds a line of the range, with the older slots of its set after it.
    fn for_each_in(&mut self, lines: RangeInclusive<u64>, mut each: impl FnMut(&mut [Slot], Resident)) {
        let mut visit = |table: &mut Table<'_>, set: u32, lines: &RangeInclusive<u64>| {
            let slots = table.set_mut(set);
            for way in (0..slots.len()).rev() {
                let tail = slots.get_mut(way..).unwrap_or_default();
                let resident = tail.first().and_then(|slot| Tag(slot.line).resident(set));
                if let Some(resident) = resident.filter(|resident| lines.contains(&resident.line)) {
                    each(tail, resident);
                }
            }
        };
        if self.table.is_short(&lines) {
            for line in lines {
                let set = self.table.set_of(line);
                visit(&mut self.table, set, &(line..=line));
            }
        } else {
            let mut set = self.table.frames();
            while let Some(lower) = set.checked_sub(self.table.ways()) {
                set = lower;
                visit(&mut self.table, set, &lines);
            }
        }
    }
}

impl Directory for Stacks<'_> {
    #[inline(always)]
    fn access(&mut self, line: u64, Intent { dirty, on_miss }: Intent) -> Found {
        let (frame, tag) = (self.table.set_of(line), Tag::new(line, dirty));
        let hit = |tag: Tag| Found::Hit(Resident { line, dirty: tag.is_dirty(), frame });
        if !self.hits_refresh || on_miss == OnMiss::Leave {
            match self.table.set_mut(frame).iter_mut().find(|slot| Tag(slot.line).same_line(tag)) {
                Some(slot) if !self.hits_refresh => {
                    slot.line |= tag.0;
                    return hit(Tag(slot.line));
                }
                None if on_miss == OnMiss::Leave => return Found::Absent,
                _ => {}
            }
        }
        match self.push(line, dirty) {
            (Lookup::Hit, tag) => hit(tag),
            (Lookup::Miss, victim) => Found::Filled { frame, victim: victim.resident(frame) },
        }
    }

    fn clean(&mut self, lines: RangeInclusive<u64>, mut each: impl FnMut(Resident)) {
        self.for_each_in(lines, |slots, resident| {
            if let Some(slot) = slots.first_mut().filter(|_| resident.dirty) {
                slot.line &= !Tag::DIRTY;
                each(resident);
            }
        });
    }

    fn invalidate(&mut self, lines: RangeInclusive<u64>) -> u64 {
        let mut count = 0;
        self.for_each_in(lines, |slots, _| {
            slots.iter_mut().rev().fold(Tag::FREE.0, |older, slot| replace(&mut slot.line, older));
            count += 1;
        });
        count
    }
}
