//! What `tilewright machine` measures: the clock, the peak, and each level's latency and bandwidth.

use std::hint::black_box;
use std::time::Duration;

use serde::Serialize;
use tilewright_gemm::Engine;

use super::ceilings::Ceilings;
use super::error::Result;
use super::machine;
use super::operands::Arena;
use super::results::HostDescription;
use super::timing::{Best, seconds};
use crate::system::progress::{self, Length};

const ROUNDS: u32 = 3;
/// The time that each figure gets, in all rounds together.
const EACH: Duration = Duration::from_millis(200);
const STEPS: usize = 100_000;

#[derive(Serialize)]
pub struct Survey {
    pub machine: HostDescription,
    pub cores: usize,
    /// The rate of a chain of rotations, which take a cycle each.
    pub gigahertz: f64,
    pub peak_gflops_f64: f64,
    pub peak_gflops_f32: f64,
    /// Nearest first, and then memory.
    pub levels: Vec<LevelSpeed>,
}

#[derive(Serialize)]
pub struct LevelSpeed {
    pub level: String,
    pub latency_nanoseconds: f64,
    pub latency_cycles: f64,
    pub gigabytes_per_second: f64,
}

pub fn survey(engine: Engine) -> Result<Survey> {
    let (machine, mut arena) = (machine::describe(engine), Arena::default());
    let mut ceilings = Ceilings::new(&machine.caches);
    progress::begin("measuring", Length::About(EACH * (2 * machine.caches.len() as u32 + 10)));
    let (mut cycle, mut peaks) = (Best::UNTIMED, [0.0_f64; 2]);
    for round in 1..=ROUNDS {
        ceilings.improve(engine, &mut arena, EACH * round / ROUNDS)?;
        cycle.improve(EACH * round / ROUNDS, || Ok(seconds(rotate)? / STEPS as f64))?;
        let rates = [engine.peak_gflops::<f64>(EACH / ROUNDS), engine.peak_gflops::<f32>(EACH / ROUNDS)];
        peaks = [0, 1].map(|index| peaks[index].max(rates[index]));
    }
    drop(arena);
    let mut levels = Vec::new();
    for (depth, bandwidth) in ceilings.bandwidths().into_iter().enumerate() {
        // A chase is slow, so other cores have time to evict much of a shared level. It takes no more of one than it must.
        let above =
            depth.checked_sub(1).filter(|_| depth < machine.caches.len()).map(|above| machine.caches[above].bytes);
        let latency = latency(bandwidth.working_set_bytes.min(above.map_or(usize::MAX, |bytes| 4 * bytes)))?;
        levels.push(LevelSpeed {
            level: bandwidth.level,
            latency_nanoseconds: 1e9 * latency,
            latency_cycles: latency / cycle.seconds,
            gigabytes_per_second: bandwidth.gigabytes_per_second,
        });
    }
    let (cores, [peak_gflops_f64, peak_gflops_f32]) =
        (std::thread::available_parallelism().map_or(1, usize::from), peaks);
    Ok(Survey { machine, cores, gigahertz: 1e-9 / cycle.seconds, peak_gflops_f64, peak_gflops_f32, levels })
}

/// Makes `STEPS` operations, each of which waits for the one before. Mixing the two kinds keeps them from being merged.
fn rotate() -> Result {
    let (mut value, other) = black_box((1_u64, 3_u64));
    for _ in 0..STEPS / 8 {
        for _ in 0..4 {
            // On Arm a rotation would fold into an exclusive or, but it doesn't into an addition.
            value = value.wrapping_add(other).rotate_left(1);
        }
    }
    black_box(value);
    Ok(())
}

/// The seconds of a load that waits for the one before, in a cycle through every line of `bytes` of memory.
///
/// The lines come in random order, which no prefetcher can follow. That order stays within 256 KiB before it moves on,
/// so that nearly every load finds its page in the TLB.
fn latency(bytes: usize) -> Result<f64> {
    const NEIGHBOURHOOD_BYTES: usize = 256 << 10;
    const SPACING: usize = 16;
    let stride = machine::line_bytes() / size_of::<usize>();
    let mut arena = Arena::default();
    let [links] = arena.arrays::<usize, 1>([bytes / size_of::<usize>()])?;
    let (mut order, mut random): (Vec<usize>, u64) = ((0..links.len()).step_by(stride).collect(), 1);
    // A prefetcher also fetches the lines near one that has missed, so those are left for later rounds.
    order.sort_by_key(|index| index / stride % SPACING);
    for neighbourhood in order.chunks_mut(NEIGHBOURHOOD_BYTES / machine::line_bytes() / SPACING) {
        for last in (1..neighbourhood.len()).rev() {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            neighbourhood.swap(last, (random >> 33) as usize % (last + 1));
        }
    }
    order.iter().zip(order.iter().cycle().skip(1)).for_each(|(&from, &to)| links[from] = to);

    let (mut best, mut position) = (Best::UNTIMED, order[0]);
    best.improve(EACH, || {
        let chase = || {
            position = (0..STEPS).fold(position, |position, _| links[position]);
            black_box(position);
            Ok(())
        };
        Ok(seconds(chase)? / STEPS as f64)
    })?;
    Ok(best.seconds)
}
