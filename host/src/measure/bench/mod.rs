//! The benchmark: times every case in interleaved rounds, then asks the simulator about the same cases.

mod case;
mod counters;
mod ladder;
mod native;
mod predict;
mod transposes;

use std::collections::HashMap;
use std::time::Duration;

use indicatif::ProgressBar;
use rayon::prelude::*;
use tilewright_core::cache::CacheConfig;
use tilewright_core::schedule::Shape;

use super::ceilings::Ceilings;
use super::error::Result;
use super::machine;
use super::operands::{Arena, Operands};
use super::results::{Bench, PredictedTraffic, Roofline, RooflinePoint, Run, SweepPoint, TransposeRun, Variant};
use case::{Case, Job};
use tilewright_gemm::Engine;

use counters::Counters;
pub use ladder::Rung;
use predict::Subject;
use transposes::Mover;

const ROUNDS: u32 = 8;
const SWEPT_TILES: [usize; 9] = [8, 16, 24, 32, 48, 64, 96, 128, 256];

/// What a benchmark can do beyond the plain ladder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Ladder,
    Padding,
    Variants,
    Sweep,
    Transposes,
    Misses,
    Roofline,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ladder => "ladder",
            Self::Padding => "padding",
            Self::Variants => "variants",
            Self::Sweep => "sweep",
            Self::Transposes => "transposes",
            Self::Misses => "misses",
            Self::Roofline => "roofline",
        }
    }
}

/// What to measure.
pub struct BenchSettings {
    pub engine: Engine,
    /// The caches to simulate, which are this machine's. Empty if it doesn't describe them.
    pub levels: Vec<CacheConfig>,
    pub rungs: Vec<Rung>,
    pub sizes: Vec<usize>,
    /// The size for the variants, the tile sweep and the roofline. It is one of `sizes`.
    pub focus: usize,
    pub parts: Vec<Part>,
    /// The time to share among the cases. Each case runs at least once.
    pub time: Duration,
}

impl BenchSettings {
    pub fn run(&self, progress: &ProgressBar) -> Result<Bench> {
        let machine = machine::describe(self.engine);
        let (mut cases, counters) = (self.cases(), Counters::open());
        let mut ceilings = self.has(Part::Roofline).then(|| Ceilings::new(&machine.caches));
        let peak_gflops = self.time_all(&mut cases, ceilings.as_mut(), &counters, progress)?;
        let predictions = self.predict_all(&cases, progress)?;

        let mut bench = Bench {
            machine,
            peak_gflops,
            focus: self.focus,
            runs: Vec::new(),
            tile_sweep: Vec::new(),
            transposes: Vec::new(),
            roofline: None,
            notes: self.notes(&counters),
        };
        for (case, predicted) in cases.iter().zip(predictions) {
            record(&mut bench, case, predicted);
        }
        bench.roofline = ceilings.map(|ceilings| self.roofline(&ceilings, &bench)).transpose()?;
        Ok(bench)
    }

    fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }

    /// Lists the cases, so that those with the same operands are adjacent.
    fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for &n in &self.sizes {
            let products = |variant| {
                self.rungs.iter().filter(move |rung| rung.has(variant)).map(move |&rung| Job::Product(rung, variant))
            };
            let movers = || Mover::ALL.into_iter().filter(|_| self.has(Part::Transposes)).map(Job::Move);
            let mut flat: Vec<Job> = products(Variant::Plain).chain(movers()).collect();
            if n == self.focus && self.has(Part::Variants) {
                flat.extend(products(Variant::Scalar).chain(products(Variant::RuntimeTile)));
            }
            if n == self.focus && self.has(Part::Sweep) {
                for &rung in self.rungs.iter().filter(|rung| matches!(rung, Rung::Tiled | Rung::Register)) {
                    flat.extend(SWEPT_TILES.into_iter().filter(|&side| side <= n).map(|side| Job::Swept(rung, side)));
                }
            }
            cases.extend(flat.into_iter().map(|job| Case::new(job, n, 0)));
            if self.has(Part::Padding) {
                let padded = products(Variant::Padded).chain(movers());
                cases.extend(padded.map(|job| Case::new(job, n, machine::line_elements())));
            }
        }
        cases
    }

    /// Returns the peak, which is sampled between the cases so that it sees the same machine as they do.
    fn time_all(
        &self,
        cases: &mut [Case],
        mut ceilings: Option<&mut Ceilings>,
        counters: &Counters,
        progress: &ProgressBar,
    ) -> Result<f64> {
        let total_weight: f64 = cases.iter().map(Case::weight).sum();
        let (mut arena, mut digests, mut peak) = (Arena::default(), HashMap::new(), 0.0_f64);
        progress.set_length(u64::from(ROUNDS) * cases.len() as u64);
        for round in 1..=ROUNDS {
            let so_far = self.time * round / ROUNDS;
            let allowance = |case: &Case| so_far.mul_f64(case.weight() / total_weight);
            for group in cases.chunk_by_mut(|first, second| (first.n, first.pad) == (second.n, second.pad)) {
                peak = peak.max(self.engine.peak_gflops::<f64>(self.time / 10_000));
                let (n, pad) = (group[0].n, group[0].pad);
                let mut operands = Operands::new(&mut arena, Shape::cube(n), pad)?;
                for case in group {
                    progress.set_message(format!("timing {} at {n}", case.job.name()));
                    case.improve(allowance(case), self.engine, &mut operands, digests.entry(n).or_default(), counters)?;
                    progress.inc(1);
                }
            }
            if let Some(ceilings) = &mut ceilings {
                progress.set_message("timing the ceilings");
                ceilings.improve(self.engine, &mut arena, so_far / 100)?;
            }
        }
        Ok(peak)
    }

    /// Simulates the cases. It uses all cores, because nothing is being timed any more.
    fn predict_all(&self, cases: &[Case], progress: &ProgressBar) -> Result<Vec<Vec<PredictedTraffic>>> {
        progress.set_message("simulating");
        progress.set_length(cases.len() as u64);
        progress.set_position(0);
        let predict = |&Case { job, n, pad, .. }: &Case| {
            let wanted = self.has(Part::Misses) || (self.has(Part::Roofline) && (n, pad) == (self.focus, 0));
            let traffic = match job {
                Job::Product(rung, Variant::Plain | Variant::Padded) if wanted => {
                    Subject { rung, n, pad, engine: self.engine }.traffic(&self.levels)
                }
                _ => Ok(Vec::new()),
            };
            progress.inc(1);
            traffic
        };
        cases.par_iter().with_max_len(1).map(predict).collect()
    }

    fn roofline(&self, ceilings: &Ceilings, bench: &Bench) -> Result<Roofline> {
        let (n, bandwidths) = (self.focus, ceilings.bandwidths());
        let runs = bench.runs.iter().filter(|run| run.n == n && run.default);
        let mut points = Vec::new();
        for (run, &rung) in runs.zip(&self.rungs).filter(|(run, _)| !run.predicted.is_empty()) {
            let accessed = Subject { rung, n, pad: 0, engine: self.engine }.accessed_bytes()?;
            let served = [accessed].into_iter().chain(run.predicted.iter().map(|level| level.bytes as f64));
            points.extend(served.zip(&bandwidths).map(|(bytes, bandwidth)| {
                let intensity = flops(n) / bytes;
                let roof_gflops = bench.peak_gflops.min(intensity * bandwidth.gigabytes_per_second);
                RooflinePoint {
                    kernel: run.kernel,
                    level: bandwidth.level.clone(),
                    intensity,
                    gflops: run.gflops,
                    roof_gflops,
                }
            }));
        }
        Ok(Roofline { chain_gflops: ceilings.chain_gflops(), bandwidths, ideal_intensity: n as f64 / 16.0, points })
    }

    fn notes(&self, counters: &Counters) -> Vec<String> {
        let mut notes = vec![
            "Each figure is the best of interleaved runs in f64 on one thread. Results were checked, and all rungs but \
             packed agree bit for bit."
                .to_owned(),
        ];
        if self.has(Part::Variants) {
            notes.push(
                "Vectorisation is defeated by passing each multiply-add's result through an empty piece of assembly."
                    .into(),
            );
        }
        if self.has(Part::Misses) || self.has(Part::Roofline) {
            notes.push(if self.levels.is_empty() {
                "Nothing was simulated, because this machine doesn't describe its caches.".into()
            } else {
                let levels: Vec<_> = self.levels.iter().map(|level| format!("--cache {level}")).collect();
                format!(
                    "Predicted traffic is simulated from cold, with no prefetcher, on {}. Large products are extrapolated \
                     from a few iterations of their loops.",
                    levels.join(" ")
                )
            });
        }
        if self.has(Part::Roofline) {
            notes.push("A rung can pass its L1 roof where it keeps in registers what its loops load again.".into());
        }
        notes.extend(counters.refusal().map(|reason| format!("No hardware counters: {reason}.")));
        if cfg!(debug_assertions) {
            notes.push("This is a debug build, so the rungs are slow. Build with --release.".into());
        }
        notes
    }
}

fn flops(n: usize) -> f64 {
    2.0 * (n as f64).powi(3)
}

fn record(bench: &mut Bench, case: &Case, predicted: Vec<PredictedTraffic>) {
    let (kernel, n, seconds) = (case.job.name(), case.n, case.best.seconds);
    let gflops = 1e-9 * flops(n) / seconds;
    match case.job {
        Job::Product(_, variant) => {
            let default = variant == Variant::Plain;
            bench.runs.push(Run { kernel, n, gflops, default, variant, seconds, predicted, counted: case.counted });
        }
        Job::Swept(_, tile) => bench.tile_sweep.push(SweepPoint { kernel, n, tile, gflops }),
        Job::Move(_) => {
            let gigabytes_per_second = 1e-9 * (2 * n * n * size_of::<f64>()) as f64 / seconds;
            bench.transposes.push(TransposeRun { kernel, n, padded: case.pad > 0, gigabytes_per_second });
        }
    }
}
