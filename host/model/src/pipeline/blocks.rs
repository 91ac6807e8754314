//! The blocks that a stream has defined, in the form in which they are quickest to run.
//!
//! What every execution reads is kept small and together. The rest is in [`Details`].

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::filter::{CodeLine, EarlyLine, READ_ONLY};
use crate::attribute::{Departure, LINE, Landing, Scope, SiteId, SiteKey, Sites, Work};
use crate::machine::Machine;
use crate::stream::{
    Accessor, Address, Block, BlockId, Counting, DataId, Exit, Function, OWN_ADDRESS, Reference, Values,
};

/// A fixed address has this in place of the position of a value.
const NO_VALUE: u16 = u16::MAX;

/// No alignment keeps the accesses of such a step within their lines.
const UNALIGNED: u8 = u8::MAX - 1;
/// Such a step has one access, which is longer than a line.
const LONG: u8 = u8::MAX;
/// This many of a block's lines of code are checked together.
const LINES_AT_ONCE: usize = 4;

#[derive(Default)]
pub(super) struct Blocks {
    pub runnable: Runnable,
    pub details: Details,
    /// The number of sets in the instruction cache.
    code_sets: u64,
}

/// What every execution needs.
#[derive(Default)]
pub(super) struct Runnable {
    pub blocks: Vec<DefinedBlock>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(super) enum Ending {
    Stay,
    Depart,
    Call,
    Return,
    Forward,
}

#[repr(C, align(64))]
pub(super) struct DefinedBlock {
    /// Its lines of code, filled up with [`EarlyLine::PRESENT`]. If they don't fit, or two are in one set, these are all
    /// [`EarlyLine::ABSENT`].
    pub lines: [[EarlyLine; LINES_AT_ONCE]; 2],
    pub work: Work,
    pub scope: Scope,
    pub departure: Departure,
    pub steps: Range<u32>,
    /// A call's or a return's stack pointer is the value at this position, plus a displacement.
    pub stack_displacement: i32,
    stack_index: u8,
    pub ending: Ending,
    pub landing: Landing,
    /// Whether it needs the second half of `lines`.
    pub has_more_lines: bool,
}

impl DefinedBlock {
    #[inline(always)]
    pub fn stack_pointer(&self, values: impl Values) -> u64 {
        self.stack_value().map_or(0, |index| values.at(index)).wrapping_add_signed(self.stack_displacement.into())
    }

    #[inline(always)]
    pub fn stack_value(&self) -> Option<u8> {
        (self.stack_index != NO_VALUE as u8).then_some(self.stack_index)
    }
}

/// Consecutive accesses through one pointer that could all lie in one line, such as a function's pushes. They are
/// checked together, and are all counted for the data at the lowest of their addresses.
#[repr(align(32))]
pub(super) struct Step {
    /// The displacement of the highest address, plus the tag of the data that the filter must have for the lowest.
    tagged_last: u64,
    /// A copy of its first access, which is the one that misses if the step lies within a line.
    pub first_accessor: Accessor,
    pub first_offset: u8,
    /// The distance from its lowest address to its highest.
    last_offset: u16,
    /// The data whose tag it has.
    pub expected: DataId,
    /// Its position among all steps.
    number: u32,
    index: u8,
    /// These two are widened with their sign. The first is zero for a fixed address. The second hides the offset within a
    /// line, and for loads it hides [`READ_ONLY`].
    value_mask: i8,
    key_mask: i16,
    /// No access straddles two lines if these bits of the lowest address are zero. It may also be [`UNALIGNED`] or [`LONG`].
    alignment_mask: u8,
    is_one_access: bool,
    /// Whether it has reached into a second line with aligned accesses.
    pub has_crossed_lines: bool,
}

impl Step {
    /// The position of the value that its displacements are added to, unless its address is fixed.
    pub fn value(&self) -> Option<u8> {
        (!self.has_fixed_address()).then_some(self.index)
    }

    pub fn key_mask(&self) -> i16 {
        self.key_mask
    }

    /// No access straddles two lines if these bits of the lowest address are zero.
    #[inline(always)]
    pub fn alignment_mask(&self) -> Option<u8> {
        (self.alignment_mask < UNALIGNED).then_some(self.alignment_mask)
    }

    #[inline(always)]
    pub fn is_one_access(&self) -> bool {
        self.is_one_access
    }

    /// What its displacements are added to.
    #[inline(always)]
    pub fn base(&self, values: impl Values) -> u64 {
        values.at(self.index) & i64::from(self.value_mask) as u64
    }

    /// The low bits of its lowest address, which are enough to find a slot of the filter.
    #[inline(always)]
    pub fn low_bits(&self, base: u64) -> u64 {
        (self.tagged_last.wrapping_sub(self.last_offset()).wrapping_add(base) as u32).into()
    }

    /// Takes the key for its lowest address. Its highest address matches that only if both are in one line.
    #[inline(always)]
    pub fn is_settled_by(&self, key: u64, base: u64) -> bool {
        (key ^ self.tagged_last.wrapping_add(base)) & i64::from(self.key_mask) as u64 == 0
    }

    #[inline(always)]
    pub fn address(&self, base: u64) -> u64 {
        self.tagged_last.wrapping_add(base).wrapping_sub(self.last_offset()) & OWN_ADDRESS
    }

    #[inline(always)]
    pub fn number(&self) -> usize {
        self.number as usize
    }

    pub fn has_fixed_address(&self) -> bool {
        self.value_mask == 0
    }

    #[inline(always)]
    pub fn stores(&self) -> bool {
        self.key_mask & READ_ONLY as i16 != 0
    }

    pub fn fits_in_line(&self) -> bool {
        self.alignment_mask != LONG
    }

    #[inline(always)]
    pub fn last_offset(&self) -> u64 {
        self.last_offset.into()
    }

    /// Whether it is sure that none of its accesses straddles two lines.
    #[inline(always)]
    pub fn has_only_aligned_accesses(&self, address: u64) -> bool {
        self.alignment_mask().is_some_and(|mask| address as u8 & mask == 0)
    }

    #[inline(always)]
    pub fn expect(&mut self, data: DataId) {
        let earlier = std::mem::replace(&mut self.expected, data);
        self.tagged_last = self.tagged_last.wrapping_sub(earlier.tag()).wrapping_add(data.tag());
    }
}

#[derive(Default)]
pub(super) struct Details {
    pub blocks: Vec<BlockDetail>,
    /// The executions of each block that went through the filter, while counting was on and while it was off.
    pub runs: Vec<[u64; 2]>,
    pub steps: Vec<StepDetail>,
    /// A copy of each step's `tagged_last`. That is all that compiled code reads of a step, and here it takes few of the host's lines.
    pub tagged_lasts: Vec<u64>,
    pub accesses: Vec<BlockAccess>,
    pub instructions: Vec<CodeSite>,
    pub fetched: Vec<Range<u64>>,
    /// The lines of code that each block fetches. A repeat that can change nothing is left out.
    pub lines: Vec<FetchedLine>,
    /// By their addresses.
    pub code_lines: FxHashMap<u64, CodeLine>,
    /// How often each step has run on data that it has left since, while counting was on.
    earlier_runs: FxHashMap<(u32, DataId), u64>,
}

pub(super) struct BlockDetail {
    pub instructions: Range<u32>,
    pub fetched: Range<u32>,
    pub lines: Range<u32>,
    /// How many values an execution must supply.
    pub values: usize,
    /// Its executions that were counted, and didn't go through the filter.
    pub unfiltered_runs: u64,
}

pub(super) struct StepDetail {
    pub accesses: Range<u32>,
    block: u32,
    /// The data that it is counted for, and the counted runs that its block had when it came to that data.
    data: Option<DataId>,
    runs_before: u64,
    /// The first data that it has left, and how often it has run on that. Many steps go back and forth between two.
    previous: Option<DataId>,
    previous_runs: u64,
}

#[derive(Clone, Copy)]
pub(super) struct BlockAccess {
    pub accessor: Accessor,
    /// The distance from its step's address.
    pub offset: u32,
}

/// A line of a block's code, and the site that a miss of it counts for.
#[derive(Clone, Copy)]
pub(super) struct FetchedLine {
    pub address: u64,
    pub site: SiteId,
    pub number: CodeLine,
    /// Whether an earlier line of the block is in the same set.
    pub shares_set: bool,
}

/// An instruction, and the site that it counts for.
#[derive(Clone, Copy)]
pub(super) struct CodeSite {
    pub address: u64,
    pub site: SiteId,
}

/// The executions of the blocks that went through the filter, and were counted.
#[derive(Default)]
pub(super) struct FilteredTotals {
    pub accesses: u64,
    pub fetches: u64,
}

impl Details {
    /// Counts a step for this data from now on.
    #[inline(always)]
    pub fn count_step_for(&mut self, step: &Step, data: DataId) {
        self.tagged_lasts[step.number()] = step.tagged_last;
        let detail = &mut self.steps[step.number()];
        let runs = self.runs[detail.block as usize][Counting::On as usize];
        let runs = runs - std::mem::replace(&mut detail.runs_before, runs);
        let Some(left) = detail.data.replace(data).filter(|_| runs > 0) else { return };
        if detail.previous == Some(left) {
            detail.previous_runs += runs;
        } else if detail.previous.is_none() {
            (detail.previous, detail.previous_runs) = (Some(left), runs);
        } else {
            *self.earlier_runs.entry((step.number, left)).or_default() += runs;
        }
    }

    /// The site of the instruction that a fetch of a block's code is for.
    pub fn site_of_fetch(&self, block: usize, address: u64) -> SiteId {
        let instructions = &self.instructions[to_usize(&self.blocks[block].instructions)];
        let in_line = instructions.iter().find(|it| it.address / LINE == address / LINE);
        let before = || instructions.iter().filter(|it| it.address <= address).max_by_key(|it| it.address);
        let fetching = in_line.or_else(before).or(instructions.first());
        fetching.map_or(SiteId::default(), |instruction| instruction.site)
    }
}

#[inline(always)]
pub(super) fn to_usize(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

fn lines_of(code: &Range<u64>) -> Range<u64> {
    code.start / LINE..code.end.div_ceil(LINE)
}

fn early_lines(lines: &[FetchedLine]) -> Option<[[EarlyLine; LINES_AT_ONCE]; 2]> {
    let mut early = [[EarlyLine::PRESENT; _]; _];
    for (position, line) in lines.iter().enumerate() {
        *early.as_flattened_mut().get_mut(position)? = line.number.early().filter(|_| !line.shares_set)?;
    }
    Some(early)
}

/// The position of the value that an address adds its displacement to, and that displacement.
fn base_and_displacement(address: Address) -> (u16, i64) {
    match address {
        Address::Fixed(address) => (NO_VALUE, (address & OWN_ADDRESS) as i64),
        Address::Supplied { index, displacement } => (index, displacement.into()),
    }
}

impl Blocks {
    pub fn new(machine: &Machine) -> Self {
        Self {
            code_sets: machine.instruction_cache.as_ref().map_or(1, |it| it.config.sets() as u64),
            ..Self::default()
        }
    }

    /// `instructions` has an entry for each of the block's.
    pub fn define(&mut self, block: &Block, instructions: impl Iterator<Item = CodeSite>) -> BlockId {
        let first_instruction = self.details.instructions.len() as u32;
        self.details.instructions.extend(instructions);
        let (mut rest, first_step) = (&block.accesses[..], self.runnable.steps.len() as u32);
        while !rest.is_empty() {
            let step = self.take_step(&mut rest);
            self.runnable.steps.push(step);
        }
        let (ending, stack_pointer) = match block.exit {
            Exit::Stay => (Ending::Stay, None),
            Exit::Jump => (Ending::Depart, None),
            Exit::Forward => (Ending::Forward, None),
            Exit::Call { stack_pointer } => (Ending::Call, Some(stack_pointer)),
            Exit::Return { stack_pointer } => (Ending::Return, Some(stack_pointer)),
        };
        let (stack_index, stack_displacement) = stack_pointer.map_or((NO_VALUE, 0), base_and_displacement);
        let indexes = block.accesses.iter().map(|&(_, address)| base_and_displacement(address).0).chain([stack_index]);
        let (first_fetch, first_line) = (self.details.fetched.len(), self.details.lines.len());
        for code in block.fetched.iter().filter(|code| !code.is_empty() && !block.instructions.is_empty()) {
            let start = code.start & OWN_ADDRESS;
            let code = start..start + (code.end - code.start).min(Accessor::MAX_BYTES.into());
            for address in lines_of(&code).map(|line| line * LINE) {
                // A repeat changes nothing, unless a line of the same set has come between.
                let is_same_set = |other: &&FetchedLine| self.is_same_code_set(address, other.address);
                let rival = self.details.lines[first_line..].iter().rfind(is_same_set).map(|it| it.address);
                if rival != Some(address) {
                    let next = CodeLine::after(self.details.code_lines.len());
                    let number = *self.details.code_lines.entry(address).or_insert(next);
                    self.details.lines.push(FetchedLine {
                        address,
                        site: SiteId::default(),
                        number,
                        shares_set: rival.is_some(),
                    });
                }
            }
            self.details.fetched.push(code);
        }
        self.details.blocks.push(BlockDetail {
            instructions: first_instruction..self.details.instructions.len() as u32,
            fetched: first_fetch as u32..self.details.fetched.len() as u32,
            lines: first_line as u32..self.details.lines.len() as u32,
            values: indexes.filter(|&index| index != NO_VALUE).max().map_or(0, |last| usize::from(last) + 1),
            unfiltered_runs: 0,
        });
        for index in first_line..self.details.lines.len() {
            self.details.lines[index].site =
                self.details.site_of_fetch(self.runnable.blocks.len(), self.details.lines[index].address);
        }
        let (last, lines) = (block.instructions.last(), &self.details.lines[first_line..]);
        self.details.runs.push([0; 2]);
        self.runnable.blocks.push(DefinedBlock {
            lines: early_lines(lines).unwrap_or([[EarlyLine::ABSENT; _]; _]),
            has_more_lines: lines.len() > LINES_AT_ONCE,
            steps: first_step..self.runnable.steps.len() as u32,
            work: Work::new(block.instructions.len() as u64, block.accesses.len() as u64),
            scope: block.function.map_or(Scope::STUB, |it| Scope::new(it.location, block.is_in_focus)),
            departure: last.map_or(Departure::UNKNOWN, |last| Departure::new(last.location, block.is_in_focus)),
            stack_index: stack_index as u8,
            ending,
            landing: match block.function {
                Some(Function { starts_here: true, .. }) => Landing::Start,
                _ => Landing::Middle,
            },
            stack_displacement: stack_displacement as i32,
        });
        BlockId(self.runnable.blocks.len() as u32 - 1)
    }

    fn is_same_code_set(&self, address: u64, other: u64) -> bool {
        ((address ^ other) / LINE).is_multiple_of(self.code_sets)
    }

    /// Takes as many accesses from the front of `rest` as can share a step.
    fn take_step(&mut self, rest: &mut &[(Accessor, Address)]) -> Step {
        let accesses = *rest;
        let (index, first) = base_and_displacement(accesses[0].1);
        let (mut span, mut length) = (first..first + i64::from(accesses[0].0.bytes()), 1);
        for &(accessor, address) in &accesses[1..] {
            let (other_index, start) = base_and_displacement(address);
            let wider = span.start.min(start)..span.end.max(start + i64::from(accessor.bytes()));
            // Two fixed addresses may be those of two variables.
            if other_index != index || wider.end - wider.start > LINE as i64 || (index == NO_VALUE && start != first) {
                break;
            }
            (span, length) = (wider, length + 1);
        }
        let (accesses, details, bytes) = (&accesses[..length], &mut self.details, (span.end - span.start) as u64);
        let first_access = details.accesses.len() as u32;
        details.accesses.extend(accesses.iter().map(|&(accessor, address)| BlockAccess {
            accessor,
            offset: (base_and_displacement(address).1 - span.start) as u32,
        }));
        let stores = accesses.iter().any(|(accessor, _)| accessor.reference == Reference::Store);
        let alignment_mask = details.accesses[first_access as usize..].iter().try_fold(0, |mask, access| {
            let bytes = access.accessor.bytes();
            (bytes.is_power_of_two() && access.offset.is_multiple_of(bytes)).then_some(mask | (bytes - 1) as u8)
        });
        let BlockAccess { accessor: first_accessor, offset } = details.accesses[first_access as usize];
        let step = Step {
            tagged_last: DataId::UNKNOWN.tag().wrapping_add_signed(span.end - 1),
            first_accessor,
            first_offset: offset as u8,
            last_offset: (bytes - 1) as u16,
            expected: DataId::UNKNOWN,
            number: details.steps.len() as u32,
            index: index as u8,
            value_mask: if index == NO_VALUE { 0 } else { -1 },
            key_mask: !(if stores { LINE - 1 } else { (LINE - 1) | READ_ONLY }) as i16,
            alignment_mask: if bytes > LINE { LONG } else { alignment_mask.unwrap_or(UNALIGNED) },
            is_one_access: length == 1,
            has_crossed_lines: false,
        };
        let accesses = first_access..details.accesses.len() as u32;
        let block = details.blocks.len() as u32;
        details.steps.push(StepDetail {
            accesses,
            block,
            data: None,
            runs_before: 0,
            previous: None,
            previous_runs: 0,
        });
        details.tagged_lasts.push(step.tagged_last);
        *rest = &rest[length..];
        step
    }

    /// Adds the accesses that went through the filter to their sites.
    pub fn count_filtered(&self, sites: &mut Sites) -> FilteredTotals {
        let (details, mut totals) = (&self.details, FilteredTotals::default());
        let mut add = |step: usize, data: DataId, counting: Counting, runs: u64| {
            for access in details.accesses[to_usize(&details.steps[step].accesses)].iter().filter(|_| runs > 0) {
                let location = sites.location_of(access.accessor);
                let site = sites.site(SiteKey { location, data, users_call: None });
                sites.count_accesses(site, counting, runs);
            }
        };
        details.earlier_runs.iter().for_each(|(&(step, data), &runs)| add(step as usize, data, Counting::On, runs));
        let blocks = self.runnable.blocks.iter().zip(&details.runs).zip(&details.blocks);
        for ((DefinedBlock { steps, work, .. }, [counted, uncounted_runs]), BlockDetail { fetched, .. }) in blocks {
            totals.accesses += counted * work.accesses();
            totals.fetches += counted * details.fetched[to_usize(fetched)].iter().flat_map(lines_of).count() as u64;
            for (step, detail) in to_usize(steps).map(|step| (step, &details.steps[step])) {
                let Some(data) = detail.data else { continue };
                add(step, data, Counting::On, counted - detail.runs_before);
                add(step, data, Counting::Off, *uncounted_runs);
                detail.previous.into_iter().for_each(|data| add(step, data, Counting::On, detail.previous_runs));
            }
        }
        totals
    }

    /// How often each block has run while counting was on.
    pub fn runs(&self) -> impl Iterator<Item = u64> {
        self.details
            .runs
            .iter()
            .zip(&self.details.blocks)
            .map(|([counted, _], detail)| counted + detail.unfiltered_runs)
    }

    /// The site of each instruction, and how often it has run.
    pub fn instructions(&self) -> impl Iterator<Item = (SiteId, u64)> {
        self.runs().zip(&self.details.blocks).flat_map(|(runs, detail)| {
            self.details.instructions[to_usize(&detail.instructions)].iter().map(move |it| (it.site, runs))
        })
    }
}
