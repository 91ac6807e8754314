//! `tilewright machine`.

use super::output::Style;
use super::{Result, Stdout, options};
use crate::measure::survey::survey;

/// Show this machine's caches, and measure their latencies and bandwidths and the arithmetic peak, in a few seconds
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    style: Style,
}

impl Args {
    pub fn run(self, out: &mut Stdout) -> Result {
        self.style.print(out, &survey(options::engine(None)?)?)
    }
}
