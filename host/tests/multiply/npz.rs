//! Archives of arrays, and compressed files.

use std::io::{Cursor, Write};

use flate2::write::GzEncoder;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::Folder;
use crate::npy::{array, file};

fn archive(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn vector(values: &[i32]) -> Vec<u8> {
    array("<i4", &format!("({},)", values.len()), values)
}

#[test]
fn an_archive_of_several_arrays_needs_a_name() {
    let (a, b) = (("A.npy", array("<i4", "(1, 2)", &[1, 2])), ("B.npy", vector(&[10, 100])));
    let folder = Folder::new().with("one", archive(std::slice::from_ref(&a))).with("two.npz", archive(&[a, b]));
    assert_eq!(folder.prints("multiply one two.npz:B"), "210\n");
    folder.refuses("transpose two.npz", "holds the arrays A, B; name one");
    folder.refuses("transpose two.npz:C", "holds the arrays A, B");
    Folder::new().with("book", archive(&[("xl/workbook.xml", vec![])])).refuses("transpose book", "workbook");
}

#[test]
fn scipys_sparse_matrices_are_made_dense() {
    let sparse = |format: &str, first: (&'static str, &[i32]), second: (&'static str, &[i32])| {
        let format = ("format.npy", file("|S3", "False", "()", format.as_bytes()));
        let arrays = [("shape.npy", &[2, 3][..]), ("data.npy", &[5, 7]), first, second]
            .map(|(name, values)| (name, vector(values)));
        Folder::new().with("a", archive(&[&arrays[..], &[format]].concat()))
    };
    for folder in [
        sparse("csr", ("indptr.npy", &[0, 1, 2]), ("indices.npy", &[1, 2])),
        sparse("csc", ("indptr.npy", &[0, 0, 1, 2]), ("indices.npy", &[0, 1])),
        sparse("coo", ("row.npy", &[0, 1]), ("col.npy", &[1, 2])),
    ] {
        assert_eq!(folder.prints("transpose a"), "0 0\n5 0\n0 7\n");
    }
    sparse("csr", ("indptr.npy", &[0, 2, 1]), ("indices.npy", &[1, 2])).refuses("transpose a", "`indptr` doesn't fit");
    sparse("coo", ("row.npy", &[0, 2]), ("col.npy", &[1, 2])).refuses("transpose a", "`row` doesn't fit");
    sparse("dia", ("offsets.npy", &[0]), ("other.npy", &[0])).refuses("transpose a", "format \"dia\"");
}

#[test]
fn limits_hold_after_decompression() {
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let (huge, text) = (array("<f8", "(99999, 99999)", &[]), gzip(b"1 2\n"));
    let folder = Folder::new().with("a.txt.gz", &text).with("cut.gz", &text[..text.len() - 3]);
    let folder = folder.with("huge.gz", gzip(&huge)).with("huge.npz", archive(&[("a.npy", huge)]));
    assert_eq!(folder.prints("transpose a.txt.gz"), "1\n2\n");
    folder.refuses("transpose cut.gz", "gzip data is truncated or damaged");
    folder.refuses("transpose huge.gz", "beyond the limit");
    folder.refuses("transpose huge.npz", "beyond the limit");
}
