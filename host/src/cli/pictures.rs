//! `--html` and `--svg`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Result;
use super::error::InFile;
use super::output::{Claims, OutputFile};
use crate::report::document::Document;
use crate::report::html;
use crate::system::interrupt::{Removal, Temporary};
use crate::system::progress::{self, Length};

#[derive(clap::Args)]
pub struct PictureArgs {
    /// Also write one self-contained page with the results as pictures. Its heat maps take time for each miss and
    /// memory for each line
    #[arg(long, help_heading = "Pictures", value_name = "FILE")]
    html: Option<PathBuf>,

    /// Also save each chart of that page as an SVG file in this folder
    #[arg(long, help_heading = "Pictures", value_name = "DIR")]
    svg: Option<PathBuf>,
}

impl PictureArgs {
    /// Refuses a path that can't be written. Call it before long work.
    pub fn open(&self, mut claims: Claims) -> Result<Pictures> {
        // The folder comes first, since the page may be meant to lie in it.
        let folder = self.svg.as_deref().map(|path| Folder::create(path).in_file(path)).transpose()?;
        Ok(Pictures { page: claims.create_if_given(&self.html)?, folder, claims })
    }
}

/// Where the pictures will go, if anywhere.
pub struct Pictures {
    page: Option<OutputFile>,
    folder: Option<Folder>,
    pub claims: Claims,
}

impl Pictures {
    pub fn are_wanted(&self) -> bool {
        self.page.is_some() || self.folder.is_some()
    }

    /// Makes the page only if it is wanted.
    pub fn save(mut self, page: impl FnOnce() -> Result<Document>) -> Result {
        if !self.are_wanted() {
            return Ok(());
        }
        progress::begin("drawing", Length::Units(1));
        let page = page()?;
        self.page.map_or(Ok(()), |output| output.write(|file| Ok(file.write_all(html::render(&page).as_bytes())?)))?;
        let Some(folder) = &self.folder else { return Ok(()) };
        page.charts().try_for_each(|(name, chart)| {
            let output = self.claims.create(&folder.path.join(name).with_extension("svg"))?;
            output.write(|file| Ok(file.write_all(chart.to_svg().as_bytes())?))
        })
    }
}

/// A folder that can be written to. A new one is removed again if it stays empty.
struct Folder {
    path: PathBuf,
    new: Option<Temporary<PathBuf>>,
}

impl Folder {
    fn create(path: &Path) -> Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(super::Error::new("it is not a folder"));
        }
        let create = || Temporary::new(Removal::FolderIfEmpty, || fs::create_dir_all(path).map(|()| path.to_owned()));
        let folder = Self { path: path.to_owned(), new: (!path.exists()).then(create).transpose()? };
        tempfile::tempfile_in(path)?;
        Ok(folder)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.new.is_some() {
            // This fails, as it should, once the folder holds a file.
            let _ = fs::remove_dir(&self.path);
        }
    }
}
