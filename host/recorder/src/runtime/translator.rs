//! Decides what to translate: a basic block when it is first reached, and a trace once it is hot.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use iced_x86::Mnemonic;
use rustc_hash::{FxHashMap, FxHashSet};

use super::hot_paths::HotPaths;
use super::process::Process;
use crate::block::Exit;
use crate::channel::{MAX_BLOCKS, Message, Slot};
use crate::decode::{
    MAX_BLOCK_BYTES, MAX_INSTRUCTIONS, Plan, Planner, Route, Source, Special, Unrunnable, are_flags_dead_at,
};
use crate::system::{self, PAGE_BYTES, SystemResult};
use crate::translate::{CacheFull, CodeCache, Mode, REACH, Reason, Registers, Request};

/// How many times a flush waits a tenth of a millisecond for other threads to leave the cache, before it is put off.
const FLUSH_ATTEMPTS: u32 = 1000;
/// A flush that was put off is tried again after this many translations.
const FLUSH_DELAY: u32 = 4096;

pub(super) struct Translator {
    pub cache: CodeCache,
    /// This counts the flushes. An address in the cache means nothing after the next one.
    pub generation: u64,
    /// The address after each call that has been translated.
    pub return_addresses: FxHashSet<u64>,
    /// The addresses that calls with [`ResultPlace::Memory`](crate::ResultPlace::Memory) have been seen to return to.
    pub storing_returns: FxHashSet<u64>,
    call_targets: FxHashSet<u64>,
    planner: Planner,
    hot_paths: HotPaths,
    /// The number and the record's length of each block that is the part of another before a fault.
    prefixes: FxHashMap<(u64, Vec<u8>, Route), (u32, usize)>,
    flush_delay: u32,
}

/// Why there is no translation for an address.
#[derive(Clone, Copy)]
pub(super) enum Untranslatable {
    /// The program may not execute this address.
    Forbidden(u64),
    Unsupported,
}

/// Where the program was when an instruction of the cache faulted.
#[derive(Clone, Copy)]
pub(super) struct Interruption {
    pub pc: u64,
    pub registers: Registers,
    /// The number and the record's length of a block that is made of what had run.
    pub prefix: Option<(u32, usize)>,
}

impl Translator {
    pub fn new() -> SystemResult<Self> {
        let (return_addresses, storing_returns, call_targets, hot_paths, prefixes) = Default::default();
        let (cache, planner) = (CodeCache::new()?, Planner::new());
        Ok(Self {
            cache,
            generation: 0,
            return_addresses,
            storing_returns,
            call_targets,
            planner,
            hot_paths,
            prefixes,
            flush_delay: 0,
        })
    }

    /// Tells the collector about a block, and returns its number.
    fn define(&mut self, plan: &Plan, source: Source, slot: Slot) -> u32 {
        slot.send(&Message::Define(source.prefix(plan.bytes())));
        let number = self.hot_paths.add(plan, source.route);
        or_kill(if number < MAX_BLOCKS { Ok(number) } else { Err(CacheFull) }, slot)
    }
}

/// A process can't go on without translations.
fn or_kill<T>(result: Result<T, CacheFull>, slot: Slot) -> T {
    result.unwrap_or_else(|CacheFull| {
        slot.send(&Message::TooMuchCode);
        system::kill_self()
    })
}

impl Process {
    /// Finds or makes the translation of the block at `pc`, and connects it to the branch that `reason` names. The
    /// thread has left the cache in this `generation`.
    pub(super) fn translation(
        &mut self,
        mode: Mode,
        (reason, generation): (Reason, u64),
        pc: u64,
        slot: Slot,
    ) -> Result<u64, Untranslatable> {
        self.flush_if_needed(slot);
        let reason = if generation == self.translator.generation { reason } else { Reason::Lookup };
        if reason == Reason::Rewritten {
            self.translator.cache.discard_block(mode, pc);
        }
        let start = match self.translator.cache.find(mode, pc).or_else(|| self.revive(mode, pc)) {
            Some(start) => start,
            None => self.translate_basic_block(mode, pc, reason == Reason::Lookup, slot)?,
        };
        or_kill(self.translator.cache.connect(mode, reason, pc), slot);
        Ok(start)
    }

    fn revive(&mut self, mode: Mode, pc: u64) -> Option<u64> {
        let (Translator { cache, planner, .. }, memory) = (&mut self.translator, &self.memory);
        cache.revive(mode, pc, |source, mutability| {
            planner.plan(source).is_ok_and(|plan| {
                let mut pieces =
                    plan.steps.iter().map(|step| (step.instruction.ip(), &source.code[step.bytes.clone()]));
                memory.mutability(plan.span()) == mutability
                    && pieces.all(|(address, bytes)| memory.code(address, bytes.len()) == bytes)
            })
        })
    }

    /// Returns a copy of the block's code too, since another thread may be changing it.
    fn plan_basic_block(&mut self, address: u64) -> Result<(Plan, Vec<u8>), Untranslatable> {
        // A block stops at a page's end, unless its first instruction crosses it. The next page may lie past a file's end.
        let rest_of_page = (PAGE_BYTES - address % PAGE_BYTES) as usize;
        let mut wanted = rest_of_page.min(MAX_BLOCK_BYTES);
        loop {
            let mut code = self.memory.code(address, wanted).to_vec();
            let source = Source { address, code: &code, route: Route::Basic, watched: self.memory.watched.at(address) };
            match self.translator.planner.plan(source) {
                Ok(plan) => {
                    code.truncate(plan.bytes());
                    return Ok((plan, code));
                }
                Err(Unrunnable::Truncated) if wanted == rest_of_page => wanted += 15,
                Err(Unrunnable::Truncated) => return Err(Untranslatable::Forbidden(address + code.len() as u64)),
                Err(Unrunnable::Unsupported) => return Err(Untranslatable::Unsupported),
            }
        }
    }

    fn translate_basic_block(
        &mut self,
        mode: Mode,
        address: u64,
        is_looked_up: bool,
        slot: Slot,
    ) -> Result<u64, Untranslatable> {
        let (mut plan, code) = self.plan_basic_block(address)?;
        let source = Source { address, code: &code, route: Route::Basic, watched: self.memory.watched.at(address) };
        if plan.steps.iter().any(|step| matches!(step.instruction.mnemonic(), Mnemonic::Rdrand | Mnemonic::Rdseed)) {
            self.note_randomness(slot);
        }
        if mode == Mode::Recording {
            self.translator.hot_paths.forget(address);
        } else if !plan.flags_are_dead && plan.can_close_cycle() {
            // Between bursts, code can be hot without ever becoming a trace.
            plan.flags_are_dead = self.are_flags_dead_at(address);
        }
        Ok(self.add(mode, &plan, source, is_looked_up, slot))
    }

    fn add(&mut self, mode: Mode, plan: &Plan, source: Source, is_looked_up: bool, slot: Slot) -> u64 {
        let first_number = self.translator.hot_paths.blocks() as u32;
        if mode == Mode::Recording {
            for exit in plan.side_exits() {
                let prefix = self.translator.planner.plan(source.prefix(exit.bytes.end));
                self.translator.define(&prefix.expect("a part of a block is a block"), source, slot);
            }
            self.translator.define(plan, source, slot);
        }
        let last = plan.last();
        if let Exit::Call { target } = plan.block.exit {
            self.translator.call_targets.extend(target);
            self.translator.return_addresses.insert(last.next_ip());
        }
        // Any other atomic instruction tells the program something through the flags alone.
        let yields_value = matches!(
            last.mnemonic(),
            Mnemonic::Xchg | Mnemonic::Xadd | Mnemonic::Cmpxchg | Mnemonic::Cmpxchg8b | Mnemonic::Cmpxchg16b
        );
        let is_sampled = slot.header().sampling().is_some();
        let request = Request {
            mode,
            plan,
            source,
            mutability: self.memory.mutability(plan.span()),
            first_number,
            wipes_return_address: is_sampled,
            watched_size: source.watched.map(|point| self.memory.watched.size(point)),
            follows_storing_call: self.translator.storing_returns.contains(&source.address),
            is_blind: plan.special == Some(Special::Atomic) && !yields_value && self.are_flags_dead_at(last.next_ip()),
        };
        or_kill(self.translator.cache.add(request, is_looked_up), slot)
    }

    fn are_flags_dead_at(&self, address: u64) -> bool {
        are_flags_dead_at(address, |address| self.memory.settled_code(address))
    }

    /// Takes a sample of a thread's records, and returns how many instructions they stand for.
    pub(super) fn learn_from(&mut self, records: &[u64], slot: Slot) -> u64 {
        let mut hot = Vec::new();
        let instructions = self.translator.hot_paths.learn(records, &mut hot);
        for address in hot {
            if self.translator.hot_paths.is_hot(address)
                && self.translator.cache.find(Mode::Recording, address).is_some()
            {
                self.translate_trace(address, slot);
            }
        }
        instructions
    }

    fn translate_trace(&mut self, address: u64, slot: Slot) -> Option<()> {
        let (code, route) = self.usual_path(address);
        let mut source = Source { address, code: &code, route, watched: self.memory.watched.at(address) };
        let mut plan = self.translator.planner.plan(source).ok()?;
        // A trace that goes round a loop ends with a whole turn, so that it can branch to itself.
        if !plan.branches_to_start()
            && let Some(turn) = plan.steps[1..].iter().rfind(|step| step.instruction.ip() == address)
        {
            plan = self.translator.planner.plan(source.prefix(turn.bytes.start)).ok()?;
        }
        source = source.prefix(plan.bytes());
        plan.flags_are_dead |= self.are_flags_dead_at(address);
        self.add(Mode::Recording, &plan, source, false, slot);
        if slot.header().sampling().is_some() {
            self.add(Mode::Counting, &plan, source, false, slot);
        }
        Some(())
    }

    /// Joins the basic blocks that the program mostly runs from `start` on.
    fn usual_path(&mut self, start: u64) -> (Vec<u8>, Route) {
        let (mut code, mut taken, mut instructions) = (Vec::new(), 0, 0);
        let (mut address, mut turn) = (start, Vec::new());
        while instructions < MAX_INSTRUCTIONS
            && address.abs_diff(start) + (MAX_BLOCK_BYTES as u64) < REACH
            // A block that comes twice before the start does is an inner loop, which gets a trace of its own.
            && !turn.contains(&address)
            && (code.is_empty() || self.memory.watched.at(address).is_none())
            && let Some(is_taken) = self.translator.hot_paths.take_in(address)
            && let Ok((plan, bytes)) = self.plan_basic_block(address)
        {
            code.extend(bytes);
            instructions += plan.steps.len();
            turn.push(address);
            let last = plan.last();
            // A jump after an epilogue, or to a function's start, is a tail call. A visitor would divide the block there.
            let is_tail_call = || {
                self.translator.call_targets.contains(&last.near_branch_target())
                    || plan.steps.iter().any(|step| step.instruction.mnemonic() == Mnemonic::Pop)
            };
            address = match plan.block.exit {
                Exit::Branch { target } if last.is_jcc_short_or_near() && is_taken => {
                    taken |= 1_u64.unbounded_shl(instructions as u32 - 1);
                    target
                }
                Exit::Jump { target: Some(target) } if last.is_jmp_short_or_near() && !is_tail_call() => target,
                Exit::Branch { .. } if last.is_jcc_short_or_near() => last.next_ip(),
                Exit::FallThrough => last.next_ip(),
                _ => break,
            };
            if address == start {
                turn.clear();
            }
        }
        (code, Route::Trace(taken))
    }

    /// Finds the program's place for an address in the cache.
    pub(super) fn locate_fault(&mut self, address: u64, mode: Mode, slot: Slot) -> Option<Interruption> {
        let translator = &mut self.translator;
        let site = translator.cache.locate_fault(address)?;
        let (pc, registers, watched) = (site.pc, site.registers, site.done.watched);
        let key = (site.done.address, site.done.code.to_vec(), site.done.route);
        let source = Source { address: key.0, code: &key.1, route: key.2, watched };
        if mode == Mode::Recording
            && !translator.prefixes.contains_key(&key)
            && let Ok(plan) = translator.planner.plan(source)
            && plan.special.is_none()
        {
            let number = translator.define(&plan, source, slot);
            translator.prefixes.insert(key.clone(), (number, plan.words));
        }
        let prefix = translator.prefixes.get(&key).copied().filter(|_| mode == Mode::Recording);
        Some(Interruption { pc, registers, prefix })
    }

    /// Starts afresh if the program has replaced most of its code, so that memory doesn't grow with the run's length.
    fn flush_if_needed(&mut self, slot: Slot) {
        self.translator.flush_delay = self.translator.flush_delay.saturating_sub(1);
        if self.translator.flush_delay > 0 || !self.translator.cache.needs_flush() {
            return;
        }
        // A thread that has been interrupted takes the lock before it enters the cache again.
        self.slots().for_each(|slot| slot.control().interrupt());
        let mut attempts = 0..FLUSH_ATTEMPTS;
        while self.slots().any(|slot| slot.control().in_cache.load(SeqCst)) {
            if attempts.next().is_none() {
                self.translator.flush_delay = FLUSH_DELAY;
                return;
            }
            system::sleep(Duration::from_micros(100));
        }
        self.follow_all(slot);
        slot.send(&Message::Flush);
        let translator = &mut self.translator;
        // SAFETY: No thread is in the cache, and each looks at the generation before it uses an address there.
        unsafe { translator.cache.flush() };
        (translator.hot_paths, translator.prefixes, translator.call_targets) = Default::default();
        // The calls that are open in files' code still need theirs.
        translator.return_addresses.retain(|&address| self.memory.code_file(address).is_some());
        translator.generation += 1;
    }
}
