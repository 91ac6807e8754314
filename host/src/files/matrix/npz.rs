//! NumPy's `.npz` format, which is a zip archive of `.npy` files, and the sparse matrices that SciPy saves in one.

use std::io::{Read, Seek};

use zip::ZipArchive;

use super::memory::reserve;
use super::sparse::{Position, Symmetry, densify};
use super::{Error, Matrix, Shape, npy, read_head};
use crate::files::excerpt;

pub trait Seekable: Read + Seek {}
impl<T: Read + Seek> Seekable for T {}

pub fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// Reads the array that is named `member`, or else the only one.
pub fn read(input: &mut dyn Seekable, member: Option<&str>) -> Result<Matrix, Error> {
    let mut archive = Archive(ZipArchive::new(input).map_err(Error::Zip)?);
    let files =
        archive.0.file_names().map(|name| name.map(String::from)).collect::<Result<Vec<_>, _>>().map_err(Error::Zip)?;
    let names: Vec<&str> = files.iter().filter_map(|name| name.strip_suffix(".npy")).collect();
    match (member, &names[..]) {
        (_, []) if files.iter().any(|name| name.starts_with("xl/") || name == "content.xml") => {
            Err(Error::Foreign("a spreadsheet's workbook".into()))
        }
        (_, []) => Err(Error::Foreign("a zip archive without a .npy file".into())),
        (Some(name), _) if names.contains(&name) => archive.array(name),
        (None, &[name]) => archive.array(name),
        (None, _) if ["format", "shape", "data"].iter().all(|name| names.contains(name)) => archive.sparse(),
        _ => Err(Error::WhichArray { names: excerpt(&names.join(", ")), first: excerpt(names[0]) }),
    }
}

struct Archive<'a>(ZipArchive<&'a mut dyn Seekable>);

impl Archive<'_> {
    fn array(&mut self, name: &str) -> Result<Matrix, Error> {
        let mut file = self.0.by_name(&format!("{name}.npy")).map_err(Error::Zip)?;
        let (head, length) = (read_head(&mut file)?, file.size());
        npy::read(&head, file, Some(length))
    }

    /// An array of indices, each of which is below `limit`.
    fn indices(&mut self, name: &'static str, limit: usize) -> Result<Vec<u32>, Error> {
        let index = |value: i64| u32::try_from(value).ok().filter(|&index| (index as usize) < limit);
        self.array(name)?.to_integers()?.into_iter().map(index).collect::<Option<_>>().ok_or(Error::SparseArray(name))
    }

    /// The name of a sparse matrix's format. It is a string of bytes or of UTF-32, after the line of the header.
    fn format(&mut self) -> Result<String, Error> {
        let head = read_head(&mut self.0.by_name("format.npy").map_err(Error::Zip)?)?;
        let text = head.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        Ok(excerpt(&String::from_utf8_lossy(text).replace('\0', "")))
    }

    fn sparse(&mut self) -> Result<Matrix, Error> {
        let axes = self.array("shape")?.to_integers()?.into_iter().map(i64::cast_unsigned).collect::<Vec<_>>();
        let shape @ Shape::Matrix { rows, cols } = Shape::new(&axes)? else { return Err(Error::SparseArray("shape")) };
        let format = self.format()?;
        if !["csr", "csc", "coo"].contains(&format.as_str()) {
            return Err(Error::Foreign(format!("a SciPy matrix in the format {format:?} (`tocsr` converts it)")));
        }
        let values = self.array("data")?;
        let count = values.shape.len();
        let (row_indices, col_indices) = match format.as_str() {
            "csr" => (self.expand_pointers(rows, count)?, self.indices("indices", cols)?),
            "csc" => (self.indices("indices", rows)?, self.expand_pointers(cols, count)?),
            _ => (self.indices("row", rows)?, self.indices("col", cols)?),
        };
        if [row_indices.len(), col_indices.len()] != [count; 2] {
            return Err(Error::SparseArray("data"));
        }
        let positions: Vec<_> =
            row_indices.into_iter().zip(col_indices).map(|(row, col)| Position { row, col }).collect();
        densify(shape, Symmetry::General, &positions, &values.entries)
    }

    /// Turns the offsets at which each of `lines` rows or columns starts into an index for each of `count` entries.
    fn expand_pointers(&mut self, lines: usize, count: usize) -> Result<Vec<u32>, Error> {
        let pointers = self.indices("indptr", count + 1)?;
        if pointers.len() != lines + 1 || pointers[0] != 0 || !pointers.is_sorted() {
            return Err(Error::SparseArray("indptr"));
        }
        let mut indices = reserve(count)?;
        (0..).zip(&pointers[1..]).for_each(|(line, &end)| indices.resize(end as usize, line));
        Ok(indices)
    }
}
