//! The lower ceilings of the roofline: one chain of multiply-adds, and the bandwidth of each level.

use std::hint::black_box;
use std::time::Duration;

use tilewright_core::Element;

use super::error::Result;
use super::number::Number;
use super::operands::Arena;
use super::results::{Bandwidth, CacheLevel};
use super::timing::{Best, seconds};
use tilewright_gemm::{Engine, Isa};

const CHAIN_STEPS: usize = 100_000;
/// The bounds on the arrays that stand for main memory.
const MEMORY_BYTES: [usize; 2] = [96 << 20, 1 << 30];

pub struct Ceilings {
    chain: Best,
    triads: Vec<Triad>,
}

impl Ceilings {
    pub fn new(caches: &[CacheLevel]) -> Self {
        // The triad for a level is well within that level, which other cores may share, and well beyond the level
        // above.
        let within = |depth: usize| {
            let half = caches[depth].bytes / 2;
            depth.checked_sub(1).map_or(half, |above| half.min(8 * caches[above].bytes))
        };
        let beyond = caches.last().map_or(0, |last| 4 * last.bytes).clamp(MEMORY_BYTES[0], MEMORY_BYTES[1]);
        let levels = caches.iter().enumerate().map(|(depth, cache)| (cache.name.as_str(), within(depth)));
        let triads = levels.chain([("memory", beyond)]).map(|(level, bytes)| Triad {
            level: level.into(),
            length: (bytes / (3 * size_of::<f64>())).next_multiple_of(Triad::UNROLLED),
            in_first_level: caches.first().is_some_and(|first| bytes <= first.bytes),
            best: Best::UNTIMED,
        });
        Self { chain: Best::UNTIMED, triads: triads.collect() }
    }

    pub fn improve(&mut self, engine: Engine, arena: &mut Arena, allowance: Duration) -> Result {
        self.chain.improve(allowance / 8, || {
            seconds(|| {
                match engine.isa() {
                    Isa::Portable => chain::<false>(),
                    _ => engine.vectorized(chain::<true>),
                }
                Ok(())
            })
        })?;
        self.triads.iter_mut().try_for_each(|triad| triad.improve(engine, arena, allowance))
    }

    pub fn chain_gflops(&self) -> f64 {
        2e-9 * CHAIN_STEPS as f64 / self.chain.seconds
    }

    /// The bandwidth of each level, nearest first.
    pub fn bandwidths(&self) -> Vec<Bandwidth> {
        self.triads.iter().map(Triad::bandwidth).collect()
    }
}

#[inline(always)]
fn chain<const FUSED: bool>() {
    let (mut sum, factor) = black_box((Number::<f64, FUSED, true>(1.0), Number(0.5)));
    for _ in 0..CHAIN_STEPS {
        sum = sum.plus_product(factor, factor);
    }
    black_box(sum);
}

struct Triad {
    level: String,
    length: usize,
    in_first_level: bool,
    /// The best time for one pass over the arrays.
    best: Best,
}

impl Triad {
    const UNROLLED: usize = 32;
    const ELEMENTS_IN_A_SAMPLE: usize = 1 << 20;

    fn improve(&mut self, engine: Engine, arena: &mut Arena, allowance: Duration) -> Result {
        if !self.best.is_due(allowance) {
            return Ok(());
        }
        let [a, b, c] = arena.arrays::<f64, 3>([self.length; 3])?;
        b.fill(1.0);
        c.fill(2.0);
        let passes = Self::ELEMENTS_IN_A_SAMPLE.div_ceil(self.length);
        self.best.improve(allowance, || {
            let all = seconds(|| {
                engine.vectorized(
                    #[inline(always)]
                    || {
                        for _ in 0..passes {
                            triad(black_box(&mut *a), b, c);
                        }
                    },
                );
                Ok(())
            });
            Ok(all? / passes as f64)
        })
    }

    fn bandwidth(&self) -> Bandwidth {
        // Beyond the first level, a line is fetched before it is written. The simulator counts that too.
        let streams = if self.in_first_level { 3 } else { 4 };
        let array_bytes = self.length * size_of::<f64>();
        Bandwidth {
            level: self.level.clone(),
            working_set_bytes: 3 * array_bytes,
            gigabytes_per_second: 1e-9 * (streams * array_bytes) as f64 / self.best.seconds,
        }
    }
}

#[inline(always)]
fn triad(a: &mut [f64], b: &[f64], c: &[f64]) {
    for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
        *a = b + 3.0 * c;
    }
}
