//! `--html` and `--svg`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Result;
use super::error::InFile;
use super::output::{OutputFile, write_file};
use crate::report::document::Document;
use crate::report::html;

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
    pub fn open(&self) -> Result<Pictures> {
        // The folder comes first, since the page may be meant to lie in it.
        let folder = self.svg.as_deref().map(|path| Folder::create(path).in_file(path)).transpose()?;
        Ok(Pictures { page: self.html.as_deref().map(OutputFile::create).transpose()?, folder })
    }
}

/// Where the pictures will go, if anywhere.
pub struct Pictures {
    page: Option<OutputFile>,
    folder: Option<Folder>,
}

impl Pictures {
    pub fn are_wanted(&self) -> bool {
        self.page.is_some() || self.folder.is_some()
    }

    /// Makes the page only if it is wanted.
    pub fn save(self, page: impl FnOnce() -> Result<Document>) -> Result {
        if !self.are_wanted() {
            return Ok(());
        }
        let page = page()?;
        if let Some(folder) = &self.folder {
            for (name, chart) in page.charts() {
                let path = folder.path.join(name).with_extension("svg");
                write_file(&path, |file| Ok(file.write_all(chart.to_svg().as_bytes())?))?;
            }
        }
        self.page.map_or(Ok(()), |output| output.write(|file| Ok(file.write_all(html::render(&page).as_bytes())?)))
    }
}

/// A folder that can be written to. A new one is removed again if it stays empty.
struct Folder {
    path: PathBuf,
    is_new: bool,
}

impl Folder {
    fn create(path: &Path) -> Result<Self> {
        let folder = Self { path: path.to_owned(), is_new: !path.exists() };
        if !folder.is_new && !path.is_dir() {
            return Err(super::Error::new("it is not a folder"));
        }
        fs::create_dir_all(path)?;
        tempfile::tempfile_in(path)?;
        Ok(folder)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_new {
            // This fails, as it should, once the folder holds a file.
            let _ = fs::remove_dir(&self.path);
        }
    }
}
