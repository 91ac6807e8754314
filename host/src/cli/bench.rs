//! `tilewright bench`.

use std::time::Duration;

use clap::ValueEnum;

use super::output::Style;
use super::pictures::PictureArgs;
use super::timed::{self, TimedArgs};
use super::{Result, Stdout, options};
use crate::machine::Machine;
use crate::measure::bench::{BenchSettings, Part, Rung};
use crate::report::page;

const EXAMPLES: &str = "\
Examples:
  tilewright bench
  tilewright bench --html bench.html
  tilewright bench --sizes 768 --json
  tilewright bench --sizes 500,512 --kernel tiled,register --only padding,misses

Everything runs in f64 on one thread. TILEWRIGHT_ISA forces a back end.";

/// The variants, the tile sweep and the roofline use the size nearest to this. It is larger than L2, but still quick.
const FOCUS: usize = 768;

/// Time a series of ever faster matrix products on this machine, with a roofline and predicted misses
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The sides of the square matrices
    #[arg(long, value_delimiter = ',', default_value = "256,384,512,768,1024", allow_negative_numbers = true, value_parser = |text: &str| timed::check_extent(options::whole_number(text)?))]
    sizes: Vec<usize>,

    /// The kernels to time [default: all]
    #[arg(long, visible_alias = "kernels", value_delimiter = ',', ignore_case = true)]
    kernel: Vec<Rung>,

    /// The parts to run [default: all]
    #[arg(long, value_name = "PARTS", value_delimiter = ',', ignore_case = true)]
    only: Vec<Part>,

    #[command(flatten)]
    timed: TimedArgs,

    #[command(flatten)]
    style: Style,

    #[command(flatten)]
    pictures: PictureArgs,
}

impl Args {
    pub fn run(self, out: &mut Stdout) -> Result {
        let (settings, pictures) = (self.settings()?, self.pictures.open()?);
        let bench = timed::with_progress(|progress| settings.run(progress))?;
        pictures.save(|| Ok(page::bench::page(&bench)))?;
        self.style.print(out, &bench)
    }

    fn settings(&self) -> Result<BenchSettings> {
        let (rungs, mut sizes) = (chosen(&self.kernel), self.sizes.clone());
        sizes.sort_unstable();
        sizes.dedup();
        // The default time grows with the work, so that a small size is done quickly.
        let work: f64 = sizes.iter().map(|&n| rungs.len() as f64 * (n as f64 / FOCUS as f64).powi(2)).sum();
        Ok(BenchSettings {
            engine: self.timed.engine()?,
            levels: Machine::host().configs(),
            focus: sizes.iter().copied().min_by_key(|n| n.abs_diff(FOCUS)).unwrap_or(FOCUS),
            parts: chosen(&self.only),
            time: self.timed.seconds.unwrap_or(Duration::from_secs_f64((1.5 * work).min(20.0))),
            rungs,
            sizes,
        })
    }
}

/// Those that were named, or else all, once each and in their own order.
fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|value| named.is_empty() || named.contains(value)).cloned().collect()
}
