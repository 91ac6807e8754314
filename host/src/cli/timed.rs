//! What `bench` and `tune` share.

use std::num::NonZeroUsize;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Result, options};
use crate::measure;
use tilewright_gemm::{BlockSizes, Engine};

/// Three square matrices of this side take 6 GiB.
const MAX_EXTENT: usize = 16_384;
const MAX_SECONDS: f64 = 3600.0;

#[derive(clap::Args)]
pub struct TimedArgs {
    /// The time to spend on timing; more gives steadier figures [default: up to 20, depending on the sizes]
    #[arg(long, allow_negative_numbers = true, value_parser = seconds)]
    pub seconds: Option<Duration>,

    /// The tuned GEMM's block sizes, as `tune` prints them [default: from this machine's caches]
    #[arg(long, value_name = "ROWSxINNERxCOLS", value_parser = options::block_sizes)]
    blocks: Option<BlockSizes>,
}

impl TimedArgs {
    /// The engine to time, which uses one thread.
    pub fn engine(&self) -> Result<Engine> {
        Ok(options::engine(self.blocks)?.with_threads(NonZeroUsize::MIN))
    }
}

pub fn check_extent(extent: usize) -> std::result::Result<usize, String> {
    if (1..=MAX_EXTENT).contains(&extent) { Ok(extent) } else { Err(format!("{extent} is not from 1 to {MAX_EXTENT}")) }
}

fn seconds(text: &str) -> std::result::Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| format!("it must be a number from 0 to {MAX_SECONDS}"))
}

/// The bar draws only on a terminal, and has no thread of its own to disturb a timing.
pub fn with_progress<T>(job: impl FnOnce(&ProgressBar) -> std::result::Result<T, measure::Error>) -> Result<T> {
    let style = ProgressStyle::with_template("{elapsed:>3} {bar:30} {msg}")?;
    Ok(job(&ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))?)
}
