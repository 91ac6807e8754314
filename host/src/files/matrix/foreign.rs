//! Recognises the formats that aren't read, so that a message can name them and none is taken for a plain table.

use encoding_rs::UTF_8;

use super::Error;

/// How each binary format starts.
const SIGNATURES: [(&[u8], &str); 14] = [
    (b"MATLAB ", "a MATLAB .mat file"),
    (b"\x89HDF", "an HDF5 file"),
    (b"CDF\x01", "a NetCDF file"),
    (b"CDF\x02", "a NetCDF file"),
    (b"PAR1\x15", "a Parquet file"),
    (b"ARROW1", "an Arrow or Feather file"),
    (b"\x80\x04", "a Python pickle"),
    (b"\x80\x05", "a Python pickle"),
    (b"X\n\0", "an R .rds file"),
    (b"RDX", "an R .RData file"),
    (b"Octave-1-", "a binary Octave file"),
    (b"\xd0\xcf\x11\xe0", "an Excel .xls workbook"),
    (b"BZh9", "compressed with bzip2"),
    (b"SIMPLE  =", "a FITS file"),
];

/// How some line near the top of each text format starts, in lower case and with runs of blanks as one space.
const KEYWORDS: [(&str, &str); 17] = [
    ("arma_", "an Armadillo file"),
    ("@relation", "an ARFF file"),
    ("# vtk datafile", "a VTK file"),
    ("end_header", "a PLY mesh"),
    ("$meshformat", "a Gmsh mesh"),
    ("# .pcd", "a point cloud"),
    ("xllc", "an ESRI grid"),
    ("mat object:", "a PETSc matrix"),
    ("%mat object:", "a PETSc matrix"),
    ("# fromnodeid", "a SNAP list of edges"),
    ("% sym ", "a KONECT list of edges"),
    ("% asym ", "a KONECT list of edges"),
    ("% bip ", "a KONECT list of edges"),
    ("*vertices", "a Pajek network"),
    ("p edge ", "a DIMACS graph"),
    ("p sp ", "a DIMACS graph"),
    ("structure(", "the output of R's dput"),
];

/// Refuses a file that starts with `head`, unless it may be a table or Matrix Market.
pub fn check(head: &[u8]) -> Result<(), Error> {
    let text = UTF_8.decode(head).0;
    let is_binary = text.contains('\0');
    // Some signatures are words, with which a table's title could start too.
    let signature =
        SIGNATURES.iter().find(|(start, _)| head.starts_with(start) && (is_binary || start.ends_with(b"=")));
    match signature.map(|&(_, name)| name).or_else(|| text_format(&text)) {
        Some(name) => Err(Error::Foreign(name.into())),
        None if is_binary => Err(Error::Binary),
        None => Ok(()),
    }
}

fn text_format(text: &str) -> Option<&'static str> {
    let normal = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let lines: Vec<String> = text.split(['\n', '\r']).map(normal).filter(|line| !line.is_empty()).collect();
    // Its third line starts with the kind of values, the symmetry, and `a` for assembled or `e` for elemental.
    let is_harwell_boeing = |line: &String| match line.as_bytes() {
        [b'r' | b'c' | b'p' | b'i' | b'q', b's' | b'u' | b'h' | b'z' | b'r', b'a' | b'e', b' ', ..] => {
            line.split(' ').count() == 5 && lines[1].bytes().all(|byte| byte.is_ascii_digit() || byte == b' ')
        }
        _ => false,
    };
    match lines.first()?.as_str() {
        first if first.contains("%matrixmarket") => None,
        "p1" | "p2" | "p3"
            if text.starts_with('P') && lines.len() > 1 && lines[1..].iter().any(|it| it.contains(' ')) =>
        {
            Some("a Netpbm image")
        }
        "off" | "coff" | "noff" => Some("an OFF mesh"),
        "dsaa" => Some("a Surfer grid"),
        "#1.2" | "#1.3" => Some("a GCT file"),
        _ if lines.get(2).is_some_and(is_harwell_boeing) => Some("a Harwell-Boeing file"),
        _ => KEYWORDS.iter().find(|(start, _)| lines.iter().any(|line| line.starts_with(start))).map(|&(_, name)| name),
    }
}
