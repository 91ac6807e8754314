//! What `bench` and `tune` share.

use std::num::NonZeroUsize;
use std::time::Duration;

use tilewright_core::schedule::Shape;

use super::Result;
use super::options::{self, Extents};
use tilewright_gemm::{BlockSizes, Engine};

/// Three square matrices of this side take 6 GiB.
const MAX_EXTENT: usize = 16_384;
const MAX_SECONDS: f64 = 3600.0;

#[derive(clap::Args)]
pub struct TimedArgs {
    /// The time to spend on timing; more gives steadier figures [default: up to 20, depending on the work]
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

pub fn shape(text: &str) -> std::result::Result<Shape, String> {
    let shape = text.parse::<Extents>()?.shape()?;
    let extent = [shape.rows, shape.inner, shape.cols].into_iter().find(|extent| !(1..=MAX_EXTENT).contains(extent));
    extent.map_or(Ok(shape), |extent| Err(format!("{extent} is not from 1 to {MAX_EXTENT}")))
}

fn seconds(text: &str) -> std::result::Result<Duration, String> {
    let time = options::seconds(text).ok().filter(|time| time.as_secs_f64() <= MAX_SECONDS);
    time.ok_or_else(|| format!("it must be a number from 0 to {MAX_SECONDS}"))
}
