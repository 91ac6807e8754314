//! `tilewright presets`.

use super::error::Result;
use super::output::{Stdout, Style};
use crate::report::presets::PresetsReport;

/// List the chips that --cache knows by name, with the source of each and what is guessed
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    style: Style,
}

impl Args {
    pub fn run(self, out: &mut Stdout) -> Result {
        self.style.print(out, &PresetsReport::new())
    }
}
