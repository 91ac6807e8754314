//! Measures what a miss costs on this machine, for the estimate of a program's time.
//!
//! It takes a second or two, so the result is kept in a file. A round gives each figure the best of many short trials. Other
//! users of a shared cache can spoil all of those, so the figure is the median of several rounds.

use std::hint::black_box;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use memmap2::MmapMut;

use crate::machine::{Collisions, Machine, Supply, Timing};

const LINE: usize = 64;
const PAGE: usize = 4096;
const ROUNDS: usize = 7;
const TRIALS: usize = 12;
/// The loads of one trial.
const LOADS: usize = 1 << 13;
const MOST_BYTES: usize = 256 << 20;
/// So many lines compete for one set of the first level.
const FEW_RIVALS: usize = 24;
const MANY_RIVALS: usize = 96;

/// The timing of this machine, whose caches `machine` has. It is read from `folder`, or measured and saved there.
pub fn of_this_machine(machine: &Machine, folder: Option<&Path>) -> io::Result<Timing> {
    let sizes: Vec<usize> = machine.levels.iter().map(|level| level.config.size() as usize).collect();
    // A home folder may be shared by machines of several kinds, which their caches tell apart.
    let name = format!("timing-3{}", sizes.iter().map(|size| format!("-{size}")).collect::<String>());
    let mut typical = Timing::typical(machine);
    typical.has_huge_pages_everywhere = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled")
        .is_ok_and(|choices| choices.contains("[always]"));
    if let Some(timing) = folder.and_then(|folder| parse(&std::fs::read_to_string(folder.join(&name)).ok()?, typical)) {
        return Ok(timing);
    }
    let mut timing = measure(&sizes, typical)?;
    let text: String = figures(&mut timing).map(|figure| format!("{figure}\n")).collect();
    // A folder that can't be written to only costs the time to measure again.
    _ = folder.map(|folder| std::fs::create_dir_all(folder).and_then(|()| std::fs::write(folder.join(name), text)));
    Ok(timing)
}

fn figures(timing: &mut Timing) -> impl Iterator<Item = &mut u32> {
    let supplies = timing
        .supplies
        .iter_mut()
        .flat_map(|it| [&mut it.latency, &mut it.scattered, &mut it.written, &mut it.streamed]);
    let of_pages =
        [&mut timing.page_walk, &mut timing.page_walk_interval, &mut timing.page_fault, &mut timing.huge_page_fault];
    let of_core = [&mut timing.line_transfer, &mut timing.loads, &mut timing.straddling_stores];
    let collisions = [&mut timing.colliding_loads, &mut timing.colliding_stores].into_iter();
    supplies.chain(of_pages).chain(of_core).chain(collisions.flat_map(|it| [&mut it.rate, &mut it.lines_kept]))
}

fn parse(text: &str, mut timing: Timing) -> Option<Timing> {
    let mut lines = text.split_inclusive('\n');
    for figure in figures(&mut timing) {
        *figure = lines.next()?.strip_suffix('\n')?.parse().ok()?;
    }
    Some(timing)
}

fn measure(sizes: &[usize], mut timing: Timing) -> io::Result<Timing> {
    let bytes = (4 * sizes[sizes.len() - 1]).next_power_of_two().clamp(32 << 20, MOST_BYTES);
    let mut huge = MmapMut::map_anon(bytes)?;
    #[cfg(target_os = "linux")]
    let _ = huge.advise(memmap2::Advice::HugePage);
    let mut small = MmapMut::map_anon(bytes)?;
    let cycle = seconds_per_cycle();
    [timing.huge_page_fault, timing.page_fault] =
        [&mut huge, &mut small].map(|memory| (fault_in(memory) / cycle) as u32);
    // A virtual machine's host may have to supply memory that has never been used, which is not what a huge page costs.
    timing.huge_page_fault = timing.huge_page_fault.min(timing.page_fault / 3);

    let mut rounds = [(); ROUNDS].map(|()| measure_round(sizes, &mut huge, &mut small, timing));
    let mut by_round = rounds.each_mut().map(figures);
    for figure in figures(&mut timing) {
        let mut values = by_round.each_mut().map(|figures| figures.next().map_or(0, |value| *value));
        values.sort_unstable();
        *figure = values[ROUNDS / 2];
    }
    Ok(timing)
}

/// The two areas are equally long and all zeros. The first has huge pages, if the system gives any.
fn measure_round(sizes: &[usize], huge: &mut [u8], small: &mut [u8], mut timing: Timing) -> Timing {
    let (cycle, bytes) = (seconds_per_cycle(), huge.len());
    let cycles = |seconds: f64| (seconds / cycle).round() as u32;
    let per_thousand_cycles = |seconds: f64| ((1000.0 * cycle / seconds) as u32).max(1);
    // A footprint must overflow the level that is missed, and fit well within the next.
    let footprint = |missed: usize| {
        let wanted = sizes.get(missed + 1).map_or(bytes, |&next| (8 * sizes[missed]).min(next / 2));
        (1 << wanted.max(PAGE).ilog2()).min(bytes)
    };
    for (missed, supply) in timing.supplies.iter_mut().enumerate().take(sizes.len()) {
        // Most programs stream through small pages, at whose ends the prefetchers stop.
        let streamed = per_thousand_cycles(stream(&small[..footprint(missed)]));
        let memory = &mut huge[..footprint(missed)];
        // This brings the lines into the level that is about to be measured.
        stream(memory);
        *supply = Supply {
            streamed,
            scattered: per_thousand_cycles(scatter::<false>(memory)),
            written: per_thousand_cycles(update(memory)),
            // This is last, because it is slow enough for a shared cache to lose the lines meanwhile.
            latency: cycles(scatter::<true>(memory)),
        };
    }
    let with_walks = cycles(scatter::<true>(small));
    // The difference of two noisy times is kept within what walks are known to cost.
    let without_walks = timing.supplies[sizes.len() - 1].latency;
    timing.page_walk = timing.page_walk.max(with_walks.saturating_sub(without_walks).min(without_walks / 3));
    timing.page_walk_interval = cycles(visit_pages(small));
    // Every workstation's core makes two or three loads in a cycle, although an unoptimised build wouldn't show it.
    timing.loads = ((1000.0 * cycle / stream_in_first_level(small)) as u32).clamp(2_000, 3_000);
    let collisions = |[few, many]: [f64; 2]| Collisions {
        rate: per_thousand_cycles(many),
        lines_kept: ((1.0 - few / many) * FEW_RIVALS as f64) as u32,
    };
    timing.colliding_loads = collisions([FEW_RIVALS, MANY_RIVALS].map(|pages| collide::<false>(small, pages)));
    timing.colliding_stores = collisions([FEW_RIVALS, MANY_RIVALS].map(|pages| collide::<true>(small, pages)));
    let [within, across] = [0, 4].map(|offset| store(small, offset));
    timing.straddling_stores = cycles(1000.0 * (across - within)).max(timing.straddling_stores);
    if let Some(Contention { alone, contended }) = contend() {
        // The model lets a core make all the additions that fit in its time with the line, and then wait once.
        let additions = (f64::from(Timing::OWNERSHIP) * cycle / alone).floor() + 1.0;
        timing.line_transfer = cycles(additions * (contended - alone)).max(Timing::OWNERSHIP / 2);
    }
    timing
}

/// The least time that a trial takes for each of its steps.
fn best(trials: usize, steps: usize, mut trial: impl FnMut(usize)) -> f64 {
    let time = |number| {
        let started = Instant::now();
        trial(number);
        started.elapsed().as_secs_f64()
    };
    (0..trials).map(time).fold(f64::INFINITY, f64::min).max(1e-9) / steps as f64
}

/// A multiplication of integers takes three cycles on current x86 and Apple cores.
fn seconds_per_cycle() -> f64 {
    const TURNS: usize = 1 << 12;
    // Sixteen squarings in a row hide the loop's own work, however it is compiled.
    let square = |x: u64| x.wrapping_mul(x);
    let four_times = |x: u64| square(square(square(square(x))));
    best(TRIALS, 3 * 16 * TURNS, |_| {
        black_box((0..TURNS).fold(black_box(3), |x, _| four_times(four_times(four_times(four_times(x))))));
    })
}

/// Writes a zero to each page, and returns the time for each 4 KiB.
fn fault_in(memory: &mut [u8]) -> f64 {
    const PART: usize = 4 << 20;
    best(memory.len() / PART, PART / PAGE, |part| {
        memory[part * PART..][..PART].iter_mut().step_by(PAGE).for_each(|byte| *byte = black_box(0));
        black_box(&mut *memory);
    })
}

/// The time for each line that is read in order.
fn stream(memory: &[u8]) -> f64 {
    const MOST_OF_TRIAL: usize = 8 << 20;
    // Each trial reads on where the last has ended, so that it finds no more in a cache than a whole pass would.
    let length = memory.len().min(MOST_OF_TRIAL);
    let mut parts = memory.chunks_exact(length).cycle();
    let mut read_part = |_| {
        let lines = parts.next().unwrap_or_default().as_chunks::<{ 4 * LINE }>().0;
        black_box(lines.iter().fold(0, |sum, four| sum | four[0] | four[LINE] | four[2 * LINE] | four[3 * LINE]));
    };
    (0..memory.len() / length).for_each(&mut read_part);
    best(2 * TRIALS, length / LINE, read_part)
}

/// The time for each line that is read at a random place. In a chain, each address waits for the last load, of a zero.
fn scatter<const IS_CHAIN: bool>(memory: &[u8]) -> f64 {
    let mut places = RandomLines::new(memory, u64::from(IS_CHAIN));
    best(TRIALS, LOADS, |_| {
        // A plain loop stays tight even in a build without optimisation across crates.
        let (mut loaded, mut own, mut left) = (0, places, LOADS);
        while left > 0 {
            loaded = if IS_CHAIN { memory[own.draw() | usize::from(loaded)] } else { loaded | memory[own.draw()] };
            left -= 1;
        }
        places = own;
        black_box(loaded);
    })
}

/// The places of random lines, in memory whose length is a power of two.
#[derive(Clone, Copy)]
struct RandomLines {
    mask: usize,
    count: u64,
}

impl RandomLines {
    fn new(memory: &[u8], seed: u64) -> Self {
        Self { mask: (memory.len() - 1) & !(LINE - 1), count: seed << 20 }
    }

    #[inline(always)]
    fn draw(&mut self) -> usize {
        self.count = self.count.wrapping_add(0x9e37_79b9_7f4a_7c15);
        (self.count.wrapping_mul(self.count) >> 32) as usize & self.mask
    }
}

/// The time for each line that is read and written at a random place. The zeros stay as they are.
fn update(memory: &mut [u8]) -> f64 {
    let (mut places, zero) = (RandomLines::new(memory, 2), black_box(0));
    let mut trial = |_| {
        let (mut left, mut own) = (LOADS, places);
        while left > 0 {
            memory[own.draw()] |= zero;
            left -= 1;
        }
        places = own;
    };
    // Lines have to go back only once the nearer levels are full of written ones.
    (0..TRIALS).for_each(&mut trial);
    best(TRIALS, LOADS, trial)
}

/// The time for each page, if one line of each is read, as down a column. The lines fit in L2, but the pages overflow the TLB.
fn visit_pages(memory: &[u8]) -> f64 {
    const PAGES: usize = 5000;
    best(TRIALS, PAGES, |_| {
        let (mut loaded, mut page) = (0, 0);
        while page < PAGES {
            loaded |= memory[page * PAGE + page * LINE % PAGE];
            page += 1;
        }
        black_box(loaded);
    })
}

/// The time for each load that hits in L1.
fn stream_in_first_level(memory: &[u8]) -> f64 {
    const APART: usize = 3 * LINE + 8;
    let read = |bytes: &[u8; 12 * APART]| {
        let four = |first: usize| {
            bytes[first * APART]
                | bytes[(first + 1) * APART]
                | (bytes[(first + 2) * APART] | bytes[(first + 3) * APART])
        };
        four(0) | four(4) | four(8)
    };
    let Some(bytes) = memory.first_chunk() else { return f64::INFINITY };
    best(TRIALS, 12 * LOADS, |_| (0..LOADS).for_each(|_| _ = black_box(read(black_box(bytes)))))
}

/// The time for each access, if the same position is used in each of some pages, whose lines then compete for one set.
fn collide<const WRITES: bool>(memory: &mut [u8], pages: usize) -> f64 {
    const POSITIONS: usize = 256;
    let (pages, zero) = (&mut memory.as_chunks_mut::<PAGE>().0[..pages], black_box(0));
    best(TRIALS, pages.len() * POSITIONS, |_| {
        for position in (0..POSITIONS).map(|word| 4 * word) {
            if WRITES {
                black_box(&mut *pages).iter_mut().for_each(|page| page[position] = zero);
            } else {
                black_box(pages.iter().fold(0, |loaded, page| loaded | page[position]));
            }
        }
    })
}

/// The time for each line that is filled by four stores, of which the first starts at this offset.
fn store(memory: &mut [u8], offset: usize) -> f64 {
    const LINES: usize = 128;
    // The compiler would call `memset` for bytes that it knows to be equal.
    let vector: [u8; LINE / 4] = black_box([0; _]);
    best(TRIALS, LOADS, |_| {
        for _ in 0..LOADS / LINES {
            black_box(&mut memory[offset..][..LINES * LINE]).as_chunks_mut().0.fill(vector);
        }
    })
}

/// The time for each atomic addition to a counter.
struct Contention {
    alone: f64,
    /// Another thread adds to it too.
    contended: f64,
}

/// Returns `None` if the other thread has seldom run at the same time.
fn contend() -> Option<Contention> {
    let (counter, is_over) = (AtomicU64::new(0), Box::new(AtomicBool::new(false)));
    let add = || (0..LOADS).for_each(|_| _ = counter.fetch_add(1, Relaxed));
    let alone = best(TRIALS, LOADS, |_| add());
    let mut times = std::thread::scope(|scope| {
        let rival = || std::iter::repeat_with(add).take_while(|()| !is_over.load(Relaxed)).count();
        std::thread::Builder::new().spawn_scoped(scope, rival).ok()?;
        let trial = |_| {
            let (before, seconds) = (counter.load(Relaxed), best(1, LOADS, |_| add()));
            // On a busy machine the two threads may take turns on one core. The other then makes no addition during a trial, or
            // a whole time slice's worth.
            let by_rival = (counter.load(Relaxed) - before) as usize - LOADS;
            (LOADS / 2..=8 * LOADS).contains(&by_rival).then_some(seconds)
        };
        let times: Vec<f64> = (0..50 * TRIALS).filter_map(trial).take(TRIALS).collect();
        is_over.store(true, Relaxed);
        Some(times)
    })?;
    times.sort_by(f64::total_cmp);
    (2 * times.len() >= TRIALS).then(|| Contention { alone, contended: times[times.len() / 2] })
}
