//! Runs an excerpt on a model of an out-of-order core.
//!
//! An instruction starts when its inputs are ready, if it is within a window of the oldest that hasn't finished. So
//! independent misses overlap, up to the bandwidth, and dependent ones don't.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::listing::{Age, Habits, SpotId, Step, Touch, registers};
use super::traffic::{ByLevel, LEVELS, Traffic, interval, walk_cycles};
use crate::attribute::LINE;
use crate::machine::{Collisions, Timing};
use crate::stream::Operation;

/// These are round figures for a recent workstation's core. It takes this many instructions in the time of a load.
const INSTRUCTIONS: f64 = 5.5 / 3.0;
const STORE_INTERVAL: f64 = 0.5;
/// The instructions that can be in flight, and how many of those can be waiting for their inputs.
pub(super) const WINDOW: usize = 384;
const SCHEDULER: usize = 88;
const STORE_BUFFER: usize = 64;
const HIT_LATENCY: f64 = 4.0;
const FORWARDING_LATENCY: f64 = 1.0;
const MISPREDICTION: f64 = 15.0;
/// The least time from one jump that is taken to the next.
const TAKEN_JUMP: f64 = 1.0;
/// This many page walks overlap, and this many misses that compete for a set below the first level.
const PAGE_WALKS: f64 = 8.0;
const CONFLICTS: f64 = 7.5;
/// A stream whose lines are written, and have to go back, takes this many times as long.
const WRITTEN_STREAM: f64 = 1.4;
/// No core hides a transfer entirely. This share of its time always shows.
const NEVER_HIDDEN: f64 = 0.25;
/// A stream that skips lines takes this much more of memory's bandwidth for each line.
const SPARSE_STREAM: f64 = 0.8;
/// The instructions that compute a prefetch's address, and the prefetch itself.
const PREFETCH_INSTRUCTIONS: f64 = 5.0;

/// What straddling two lines adds to the time for which an access holds its port. A load only takes a second turn.
pub(super) fn straddling_cycles(touch: &Touch, timing: &Timing) -> f64 {
    if touch.is_store { f64::from(timing.straddling_stores) / 1000.0 } else { interval(timing.loads) }
}

/// How a cure changes the code of a spot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Rewrite {
    #[default]
    None,
    /// Its lines are asked for well ahead.
    Prefetched,
    /// Its addresses wait for no load.
    Independent,
    /// Its loop walks along a row, and so carries no sum from one element to the next.
    AlongRows,
    /// Its accesses straddle no lines.
    Aligned,
    /// Each thread has its own copy, and needs no atomic instruction.
    Private,
}

/// How often a spot's accesses meet each kind of delay.
#[derive(Clone, Copy, Default)]
pub(super) struct Odds {
    /// The chance of a fill, by the access's [`Age`].
    fill: [f64; 3],
    /// The shares of the fills.
    streamed: ByLevel,
    scattered: ByLevel,
    conflicts: f64,
    /// The share of its fills that follow others to one set, and how many lines take turns there.
    crowded: f64,
    rivals: f64,
    sparse: f64,
    page_walks: f64,
    walk_length: f64,
    written: f64,
    /// The share of its accesses that find their line wanted by other cores.
    pub contended: f64,
    pub rewrite: Rewrite,
}

impl Odds {
    /// `accesses` are the spot's in the whole run.
    pub fn new(traffic: &Traffic, accesses: f64, habits: &Habits, rewrite: Rewrite) -> Self {
        /// Threads are simulated in turns, each of which has one sharing miss and up to about this many accesses.
        const TURN: f64 = 200.0;
        let (fills, accesses) = (traffic.fills()[0].max(traffic.page_walks), accesses.max(1.0));
        let mut left = fills / accesses * f64::from(habits.accesses());
        let fill = habits.by_age.map(|count| {
            let chance = (left / f64::from(count.max(1))).min(1.0);
            left -= chance * f64::from(count);
            chance
        });
        let share = |lines: f64| lines / fills.max(1.0);
        Self {
            fill,
            streamed: traffic.streamed.map(share),
            scattered: traffic.scattered.map(share),
            conflicts: (traffic.conflicts / traffic.scattered.iter().sum::<f64>().max(1.0)).min(1.0),
            crowded: habits.share_crowded(),
            rivals: habits.rivals(),
            sparse: traffic.sparse / traffic.streamed.iter().sum::<f64>().max(1.0),
            page_walks: share(traffic.page_walks),
            walk_length: traffic.walk_length,
            contended: (TURN * traffic.sharing_misses / accesses).min(1.0),
            written: habits.share_written(),
            rewrite,
        }
    }

    /// The least time from one scattered fill to the next, for those that compete for a set of the first level.
    fn in_one_set(&self, Collisions { rate, lines_kept }: Collisions) -> f64 {
        let share_missing = (1.0 - f64::from(lines_kept) / self.rivals.max(1.0)).max(0.0);
        self.conflicts.min(self.crowded) * share_missing * interval(rate)
    }
}

/// Whether the memory system delays anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Memory {
    Perfect,
    Real,
}

/// A delay that an access has met.
#[derive(Clone, Copy)]
pub(super) struct Delay {
    pub spot: SpotId,
    /// Its part of [`Traffic::cost`].
    pub cost: f64,
}

/// A table in which a newer entry takes the place of an older one with the same hash.
struct Times([(u64, f64); 256]);

impl Times {
    fn slot(key: u64) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
    }

    fn get(&self, key: u64) -> Option<f64> {
        let (found, time) = self.0[Self::slot(key)];
        (found == key).then_some(time)
    }

    fn set(&mut self, key: u64, time: f64) {
        self.0[Self::slot(key)] = (key, time);
    }
}

/// Each number is a time.
pub(super) struct Processor<'a> {
    timing: &'a Timing,
    /// From one load to the next.
    load_interval: f64,
    odds: &'a [Odds],
    memory: Memory,
    dispatched: f64,
    last_jump: f64,
    retired: f64,
    registers: [f64; 64],
    window: [f64; WINDOW],
    steps: usize,
    /// The bits of the times at which the waiting instructions start. Positive floats have the order of their bits.
    waiting: BinaryHeap<Reverse<u64>>,
    store_buffer: [Commit; STORE_BUFFER],
    stores: usize,
    /// When the ports, each level and the page walkers are free again.
    load_ports: f64,
    store_ports: f64,
    levels: ByLevel,
    walkers: f64,
    /// For each level, the spot of its last fill, if that was for a store.
    last_stores: [Option<SpotId>; LEVELS],
    /// What the fills of the current instruction add to its time, whatever else it waits for.
    never_hidden: f64,
    /// That of the last store.
    committed: Commit,
    /// A store doesn't wait for its own line, but it makes others wait, for room in the buffer or for a level's bandwidth.
    /// This is the spot of the stores that have caused the last such wait, until something waits for another reason.
    pub held_up_by: Option<SpotId>,
    /// When a contended line was last gained, and the stores to it since.
    gained: f64,
    stores_since: f64,
    /// When an atomic instruction last used such a line.
    last_atomic: f64,
    /// When each line arrives, and when the value at each address is ready.
    arrivals: Times,
    values: Times,
    /// The steps for which the last access [`Rewrite::AlongRows`] still applies.
    along_rows: u32,
}

/// When a store leaves the store buffer.
#[derive(Clone, Copy, Default)]
struct Commit {
    time: f64,
    /// The spot of this store or of an earlier one, if the wait for its line has decided that time.
    late_for: Option<SpotId>,
}

impl<'a> Processor<'a> {
    pub fn new(timing: &'a Timing, odds: &'a [Odds], memory: Memory) -> Self {
        Self {
            timing,
            load_interval: interval(timing.loads),
            odds,
            memory,
            dispatched: 0.0,
            last_jump: 0.0,
            retired: 0.0,
            registers: [0.0; _],
            window: [0.0; _],
            steps: 0,
            waiting: BinaryHeap::with_capacity(SCHEDULER),
            store_buffer: [Commit::default(); _],
            stores: 0,
            load_ports: 0.0,
            store_ports: 0.0,
            levels: [0.0; _],
            walkers: 0.0,
            last_stores: [None; _],
            never_hidden: 0.0,
            committed: Commit::default(),
            held_up_by: None,
            gained: 0.0,
            stores_since: 0.0,
            last_atomic: 0.0,
            arrivals: Times([(u64::MAX, 0.0); _]),
            values: Times([(u64::MAX, 0.0); _]),
            along_rows: 0,
        }
    }

    fn ready(&self, set: u64) -> f64 {
        registers(set).fold(self.dispatched, |time, register| time.max(self.registers[register]))
    }

    /// Runs an instruction with its accesses. Returns how much later it retires than the one before, and what delayed it.
    pub fn run(&mut self, step: &Step, touches: &[Touch]) -> (f64, Option<Delay>) {
        let (flow, slot) = (&step.flow, self.steps % WINDOW);
        self.steps += 1;
        self.dispatched = (self.dispatched + self.load_interval / INSTRUCTIONS).max(self.window[slot]);
        if step.is_taken_jump {
            self.dispatched = self.dispatched.max(self.last_jump + TAKEN_JUMP);
            self.last_jump = self.dispatched;
        }
        let is_atomic = flow.operation == Operation::Atomic
            && touches.first().is_none_or(|touch| self.odds[touch.spot].rewrite != Rewrite::Private);
        let (mut inputs, mut delay) = (self.ready(flow.inputs), None);
        if is_atomic {
            inputs = inputs.max(self.retired).max(self.committed.time);
        }
        for load in touches.iter().filter(|touch| !touch.is_store) {
            let arrival = self.access(load, flow.address_inputs, is_atomic, &mut delay);
            let forwarded =
                self.values.get(load.address).map(|stored| stored.max(self.dispatched) + FORWARDING_LATENCY);
            if flow.operation != Operation::Prefetch {
                inputs = inputs.max(forwarded.map_or(arrival, |it| it.max(arrival - HIT_LATENCY)));
            }
        }
        self.schedule(if flow.latency > 0 { inputs } else { self.ready(flow.address_inputs) });
        self.along_rows = self.along_rows.saturating_sub(1);
        let is_quick = self.along_rows > 0 || (flow.operation == Operation::Atomic && !is_atomic);
        let done = inputs + f64::from(if is_quick { flow.latency.min(1) } else { flow.latency });
        for store in touches.iter().filter(|touch| touch.is_store) {
            let entry = self.stores % STORE_BUFFER;
            let oldest = self.store_buffer[entry];
            self.held_up_by = oldest.late_for.filter(|_| oldest.time > self.dispatched);
            self.dispatched = self.dispatched.max(oldest.time);
            let arrival = self.access(store, flow.address_inputs, is_atomic, &mut delay);
            let (has_line, has_value) = (arrival - HIT_LATENCY, done.max(self.retired));
            let own = Commit { time: has_line.max(has_value), late_for: (has_line > has_value).then_some(store.spot) };
            self.committed = if own.time > self.committed.time { own } else { self.committed };
            (self.store_buffer[entry], self.stores) = (self.committed, self.stores + 1);
            self.values.set(store.address, done);
        }
        registers(flow.outputs).for_each(|register| self.registers[register] = done);
        if step.is_mispredicted {
            self.dispatched = self.dispatched.max(done + MISPREDICTION);
        }
        let before = self.retired;
        self.retired = before.max(done).max(self.dispatched);
        self.window[slot] = self.retired;
        (self.retired - before + std::mem::take(&mut self.never_hidden), delay)
    }

    /// Holds an instruction until it starts. If there is no room, the next has to wait.
    fn schedule(&mut self, start: f64) {
        // The many instructions that wait only briefly never fill the scheduler.
        if start > self.dispatched + 8.0 {
            self.waiting.push(Reverse(start.to_bits()));
            if let Some(Reverse(first)) = (self.waiting.len() == SCHEDULER).then(|| self.waiting.pop()).flatten() {
                self.dispatched = self.dispatched.max(f64::from_bits(first));
            }
        }
    }

    /// Returns the time at which the bytes are there.
    fn access(&mut self, touch: &Touch, address_inputs: u64, is_atomic: bool, delay: &mut Option<Delay>) -> f64 {
        let (odds, is_real) = (&self.odds[touch.spot], self.memory == Memory::Real);
        let straddles = is_real && touch.straddles() && odds.rewrite != Rewrite::Aligned;
        let (ports, usual) = match touch.is_store {
            true => (&mut self.store_ports, STORE_INTERVAL),
            false => (&mut self.load_ports, self.load_interval),
        };
        let mut cost = if straddles { straddling_cycles(touch, self.timing) } else { 0.0 };
        self.never_hidden += if touch.is_store { NEVER_HIDDEN * cost } else { 0.0 };
        // A queue in front of the ports evens out a burst of a few accesses.
        *ports = ports.max(self.dispatched - 4.0) + usual + cost;
        self.dispatched = self.dispatched.max(*ports - 4.0);
        match odds.rewrite {
            Rewrite::Prefetched if touch.age != Age::Recent => {
                self.dispatched += PREFETCH_INSTRUCTIONS * self.load_interval / INSTRUCTIONS
            }
            Rewrite::AlongRows => self.along_rows = 8,
            _ => {}
        }
        if is_real && touch.draw < odds.contended {
            cost += 1.0;
            self.contend(touch, is_atomic);
        }
        let start = if odds.rewrite == Rewrite::Independent { self.dispatched } else { self.ready(address_inputs) };
        let (line, chance) = (touch.address / LINE, odds.fill[touch.age as usize]);
        let mut arrival = start + HIT_LATENCY;
        if is_real && touch.draw < chance {
            let (filled, cost_of_fill) = self.fill(touch, start, touch.draw / chance);
            (arrival, cost) = (arrival.max(filled), cost + cost_of_fill);
            self.arrivals.set(line, arrival);
        }
        if cost > 0.0 {
            *delay = Some(Delay { spot: touch.spot, cost: cost + delay.map_or(0.0, |it| it.cost) });
        }
        arrival.max(self.arrivals.get(line).unwrap_or(0.0))
    }

    /// Waits for a line that other cores want too, if they have had time to take it.
    fn contend(&mut self, touch: &Touch, is_atomic: bool) {
        self.stores_since += f64::from(u8::from(touch.is_store));
        let now = if is_atomic { self.retired } else { self.dispatched };
        self.last_atomic = if is_atomic { now } else { self.last_atomic };
        if now > self.gained + f64::from(Timing::OWNERSHIP) {
            // The core goes on past a load or a few stores, but not past an atomic instruction or a full store buffer.
            let has_atomics = self.last_atomic > self.gained;
            let exposed = if has_atomics { 1.0 } else { (0.2 + self.stores_since / STORE_BUFFER as f64).min(1.5) };
            self.dispatched = self.dispatched.max(now) + exposed * f64::from(self.timing.line_transfer);
            (self.gained, self.stores_since) = (self.dispatched, 0.0);
        }
    }

    /// Fetches a line from the level that `draw` picks. Returns when it arrives, and its part of [`Traffic::cost`].
    fn fill(&mut self, touch: &Touch, mut start: f64, draw: f64) -> (f64, f64) {
        let odds = &self.odds[touch.spot];
        let is_prefetched = odds.rewrite == Rewrite::Prefetched;
        let (mut left, mut cost) = (draw, 0.0);
        if (draw * 61.0).fract() < odds.page_walks {
            cost = walk_cycles(odds.walk_length, self.timing);
            self.walkers =
                self.walkers.max(self.dispatched) + (cost / PAGE_WALKS).max(self.timing.page_walk_interval.into());
            start = self.walkers.max(if is_prefetched { start } else { start + cost });
        }
        for level in (0..LEVELS).rev() {
            let supply = self.timing.supplies[level];
            let (latency, streamed) = (f64::from(supply.latency), interval(supply.streamed));
            let (wait, turn, own_cost) = if left < odds.scattered[level] {
                let further_down = if level > 0 { odds.conflicts * latency / CONFLICTS } else { 0.0 };
                let in_conflict = odds.in_one_set(self.timing.colliding_loads).max(further_down);
                (if is_prefetched { 0.0 } else { latency }, interval(supply.scattered).max(in_conflict), latency)
            } else if left < odds.scattered[level] + odds.streamed[level] {
                let is_far = latency > 100.0;
                (0.0, streamed * (1.0 + if is_far { SPARSE_STREAM * odds.sparse } else { 0.0 }), streamed)
            } else {
                left -= odds.scattered[level] + odds.streamed[level];
                continue;
            };
            // A prefetcher runs ahead of the core, by as much as the latency.
            let earliest = if wait == 0.0 { self.dispatched - latency } else { self.dispatched };
            let if_written = if left < odds.scattered[level] {
                turn.max(interval(supply.written)).max(odds.in_one_set(self.timing.colliding_stores))
            } else {
                turn * WRITTEN_STREAM
            };
            let turn = turn + odds.written * (if_written - turn);
            let store_ahead = std::mem::replace(&mut self.last_stores[level], touch.is_store.then_some(touch.spot));
            if !touch.is_store {
                self.held_up_by = store_ahead.filter(|_| self.levels[level] > start + wait);
            }
            self.levels[level] = self.levels[level].max(earliest) + (1.0 - NEVER_HIDDEN) * turn;
            self.never_hidden += NEVER_HIDDEN * turn;
            return (self.levels[level].max(start + wait), cost + own_cost);
        }
        (start, cost)
    }
}
