//! A job's addresses, without its data, through hardware caches.

use std::io::Write;

use tilewright_core::cache::CacheConfig;
use tilewright_core::matrix::{AnyLayout, Size, Storage};
use tilewright_core::memory::{Span, Watcher};
use tilewright_core::schedule::Shape;
use tilewright_core::{ShapeError, laws};

use super::experiment::Kernel;
use super::job::{Job, Problem};
use super::{Error, addresses};
use crate::Engine;
use crate::analysis::{self, Analysis, LevelAnalysis, Optimal, Recorder, Simulation, Study};
use crate::gemm::trace::{self as packed, PackedTrace, RowStrides};

/// Hours of simulation: a product of 7000³.
pub const MAX_ACCESSES: f64 = 1.1e12;
/// About 100 GB of text.
pub const MAX_RECORDED_ACCESSES: f64 = 1e10;
pub const MAX_OPERAND_BYTES: u64 = 1 << 44;

/// A job, and how its operands lie in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub job: Job,
    pub storage: Storage,
    /// A power of two.
    pub word_bytes: u32,
}

/// A finished run, for a report.
pub struct HardwareRun {
    pub kernel: Kernel,
    pub workload: Workload,
    pub analysis: Analysis,
    pub padding: Option<PaddingTrial>,
}

/// An operand at its place in memory.
#[derive(Clone, Copy, Debug)]
pub struct Array {
    pub size: Size,
    pub layout: AnyLayout,
    /// Its addresses, in words.
    pub span: Span<()>,
}

/// What another line of padding would do.
#[derive(Clone, Debug)]
pub struct PaddingTrial {
    /// The whole padding that was tried, in elements.
    pub pad: usize,
    /// The misses of each level with it.
    pub misses: Vec<u64>,
    /// The nearest level whose misses it cuts by a fifth, if there is one.
    pub helps: Option<usize>,
}

/// What a level moved, in words, beside the bounds on that.
#[derive(Clone, Copy, Debug)]
pub struct WordTraffic {
    pub words: u64,
    pub compulsory_words: u64,
    /// 2·r·k·c/√M, for a product.
    pub io_bound_words: Option<u64>,
}

impl WordTraffic {
    pub fn new(job: &Job, words: u64, line_words: usize, capacity_words: u64) -> Self {
        let compulsory_words = job.compulsory_transfers(line_words).unwrap_or(0).saturating_mul(line_words as u64);
        let io_bound_words = match job.problem() {
            Problem::Matmul(shape) => laws::matmul_io_words(shape, capacity_words),
            _ => None,
        };
        Self { words, compulsory_words, io_bound_words }
    }
}

impl Workload {
    /// Refuses, without simulating, what is too large.
    pub fn check(&self, studies: &[Study]) -> Result<(), Error> {
        self.check_accesses(MAX_ACCESSES)?;
        if studies.contains(&Study::Optimal) && self.job.approximate_accesses() > Optimal::MAX_ACCESSES as f64 {
            return Err(analysis::Error::TooLongForOptimal.into());
        }
        let fits = |layout: AnyLayout| layout.footprint() as u64 <= MAX_OPERAND_BYTES / u64::from(self.word_bytes);
        for operand in self.job.operands() {
            match self.storage.layout(operand.size) {
                Ok(layout) if fits(layout) => {}
                Ok(_) | Err(ShapeError::Layout(_)) => return Err(Error::TooLarge(self.job.problem())),
                Err(error) => return Err(error.into()),
            }
        }
        self.packed_trace().map(drop)
    }

    fn check_accesses(&self, limit: f64) -> Result<(), Error> {
        let accesses = self.job.approximate_accesses();
        if accesses > limit { Err(Error::TooLong { problem: self.job.problem(), accesses, limit }) } else { Ok(()) }
    }

    /// As `Job::tile_text`, and for the tuned GEMM its block sizes.
    pub fn tile_text(&self) -> Option<String> {
        let blocks = self.packed_trace().ok().flatten().map(|trace| trace.blocks());
        blocks
            .map(|blocks| format!("{}x{}x{}", blocks.rows, blocks.inner, blocks.cols))
            .or_else(|| self.job.tile_text())
    }

    /// The analysis has a region for each operand, and then for each packing buffer.
    pub fn simulate(&self, levels: &[CacheConfig], studies: &[Study]) -> Result<Analysis, Error> {
        self.check(studies)?;
        let mut simulation = studies.iter().copied().fold(Simulation::new(levels)?, Simulation::with);
        let arrays = self.place(&mut simulation)?;
        let mut tracer = simulation.start()?;
        addresses::trace(self, &arrays, &mut tracer)?;
        Ok(tracer.finish()?)
    }

    /// Records the accesses that `simulate` makes on these levels.
    pub fn record(&self, levels: &[CacheConfig], recorder: &mut Recorder<impl Write>) -> Result<(), Error> {
        self.check_accesses(MAX_RECORDED_ACCESSES)?;
        addresses::visit(self, &self.arrays(levels)?, &mut |kind, address, bytes| recorder.watch(kind, address, bytes))
    }

    /// Where `simulate` puts each of its regions.
    pub fn arrays(&self, levels: &[CacheConfig]) -> Result<Vec<Array>, Error> {
        self.check(&[])?;
        self.place(&mut Simulation::new(levels)?)
    }

    /// Runs again with one more line of the first level after each row. Tiled storage has no rows to pad.
    pub fn try_padding(&self, unpadded: &Analysis) -> Result<Option<PaddingTrial>, Error> {
        let levels: Vec<CacheConfig> = unpadded.levels.iter().map(|level| level.config).collect();
        let mut padded = self.clone();
        let (Storage::RowMajor { pad } | Storage::ColMajor { pad }) = &mut padded.storage else { return Ok(None) };
        *pad += self.line_words(levels[0]);
        let pad = *pad;
        let misses: Vec<u64> = padded.simulate(&levels, &[])?.levels.iter().map(|level| level.counts.misses).collect();
        let cuts_a_fifth = |(before, &after): (&LevelAnalysis, &u64)| {
            after < before.counts.misses && 5 * after <= 4 * before.counts.misses
        };
        let helps = unpadded.levels.iter().zip(&misses).position(cuts_a_fifth);
        Ok(Some(PaddingTrial { pad, misses, helps }))
    }

    pub fn traffic(&self, level: &LevelAnalysis) -> WordTraffic {
        let word = u64::from(self.word_bytes);
        let words = (level.counts.bytes_in + level.counts.bytes_out) / word;
        WordTraffic::new(&self.job, words, self.line_words(level.config), level.config.size() / word)
    }

    fn line_words(&self, config: CacheConfig) -> usize {
        config.line_bytes().div_ceil(self.word_bytes.into()) as usize
    }

    /// The loop nest of the tuned GEMM, if that is the job.
    pub fn packed_trace(&self) -> Result<Option<PackedTrace>, Error> {
        let Job::Packed(Shape { rows, inner, cols }, engine) = &self.job else { return Ok(None) };
        let Storage::RowMajor { pad } = self.storage else { return Err(Error::Packed) };
        let new: fn(&Engine, _, _) -> _ = match self.word_bytes {
            4 => PackedTrace::new::<f32>,
            8 => PackedTrace::new::<f64>,
            _ => return Err(Error::Packed),
        };
        let shape = crate::gemm::product::Shape { rows: *rows, inner: *inner, cols: *cols };
        Ok(Some(new(engine, shape, RowStrides { a: inner + pad, b: cols + pad, c: cols + pad })))
    }

    fn place(&self, simulation: &mut Simulation) -> Result<Vec<Array>, Error> {
        let word = u64::from(self.word_bytes);
        let mut place = |name, size, storage: Storage| {
            let layout = storage.layout(size)?;
            let address = simulation.reserve(name, layout.footprint() as u64 * word)?;
            Ok::<_, Error>(Array { size, layout, span: Span::new((address / word) as usize, layout.footprint()) })
        };
        let operands = self.job.operands().into_iter();
        let mut arrays =
            operands.map(|operand| place(operand.name, operand.size, self.storage)).collect::<Result<Vec<_>, _>>()?;
        if let Some(trace) = self.packed_trace()? {
            for (name, buffer) in [("packed A", packed::Operand::PackedA), ("packed B", packed::Operand::PackedB)] {
                arrays.push(place(name, Size::new(1, trace.length(buffer)), Storage::FLAT)?);
            }
        }
        Ok(arrays)
    }
}
