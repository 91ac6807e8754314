//! `.npy` files, built here byte by byte as NumPy's description of the format has them.

use std::fs;

use crate::Folder;

pub fn file(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

fn data(descr: &str, values: &[i32]) -> Vec<u8> {
    let encode = |&value: &i32| {
        let mut bytes = match &descr[1..] {
            "f4" => (value as f32).to_le_bytes().to_vec(),
            "f8" => f64::from(value).to_le_bytes().to_vec(),
            "i4" => value.to_le_bytes().to_vec(),
            _ => i64::from(value).to_le_bytes().to_vec(),
        };
        if descr.starts_with('>') {
            bytes.reverse();
        }
        bytes
    };
    values.iter().flat_map(encode).collect()
}

pub fn array(descr: &str, shape: &str, values: &[i32]) -> Vec<u8> {
    file(descr, "False", shape, &data(descr, values))
}

#[track_caller]
fn assert_writes(folder: &Folder, arguments: &str, descr: &str, shape: &str, values: &[i32]) {
    assert_eq!(folder.prints(&format!("{arguments} -o c.npy")), "");
    let bytes = fs::read(folder.path("c.npy")).unwrap();
    let (header, rest) = bytes[10..].split_at(usize::from(u16::from_le_bytes([bytes[8], bytes[9]])));
    let squeeze = |text: &str| text.replace([' ', '\n'], "").replace(",)", ")").replace(",}", "}");
    let expected = format!("{{'descr':'{descr}','fortran_order':False,'shape':{shape}}}");
    assert_eq!(squeeze(str::from_utf8(header).unwrap()), squeeze(&expected));
    assert_eq!((&bytes[..8], rest), (&b"\x93NUMPY\x01\x00"[..], &data(descr, values)[..]));
}

#[test]
fn every_type_order_and_byte_order() {
    for descr in ["<f4", ">f4", "<f8", ">f8", "<i4", ">i4", "<i8", ">i8"] {
        for (fortran_order, values) in [("False", [1, 2, 3, 4, 5, -6]), ("True", [1, 4, 2, 5, 3, -6])] {
            let a = file(descr, fortran_order, "(2, 3)", &data(descr, &values));
            let folder = Folder::new().with("a", a).with("b", array(descr, "(3, 2)", &[1, 0, 0, 1, 2, 2]));
            let native = descr.replace('>', "<");
            assert_writes(&folder, "multiply a b", &native, "(2, 2)", &[7, 8, -8, -7]);
            assert_writes(&folder, "multiply b a", &native, "(3, 3)", &[1, 2, 3, 4, 5, -6, 10, 14, -6]);
            assert_writes(&folder, "transpose a", &native, "(3, 2)", &[1, 4, 2, 5, 3, -6]);
        }
    }
}

#[test]
fn complex_entries_are_multiplied_and_widened() {
    let complex = |descr: &str, part, shape, values: &[i32]| file(descr, "False", shape, &data(part, values));
    let folder = Folder::new().with("row", complex("<c8", "<f4", "(1, 2)", &[1, 2, 0, -1]));
    let folder = folder
        .with("column", complex(">c16", ">f8", "(2, 1)", &[3, 1, 2, 0]))
        .with("real", array("<f4", "(2, 1)", &[1, 5]));
    assert_eq!(folder.prints("multiply row column"), "(1.0+5.0j)\n");
    assert_eq!(folder.prints("transpose row"), "(1.0+2.0j)\n(0.0-1.0j)\n");
    assert!(folder.prints("multiply row real --json").contains(r#""dtype":"complex64","values":[[1.0,-3.0]]"#));
    folder.prints("multiply column row -o c.npy");
    assert!(fs::read(folder.path("c.npy")).unwrap().ends_with(&data("<f8", &[1, 7, 1, -3, 2, 4, 0, -2])));
}

#[test]
fn mixed_types_widen_as_in_numpy() {
    for (a, b, product) in [("<i4", "<i8", "<i8"), ("<i8", "<i4", "<i8"), ("<f4", "<i4", "<f8"), ("<f8", "<f4", "<f8")]
    {
        let folder = Folder::new().with("a", array(a, "(1, 1)", &[6])).with("b", array(b, "(1, 1)", &[7]));
        assert_writes(&folder, "multiply a b", product, "(1, 1)", &[42]);
    }
}

#[test]
fn vectors_behave_as_in_numpy() {
    let folder =
        Folder::new().with("m", array("<f8", "(2, 2)", &[1, 2, 3, 4])).with("v", array("<f8", "(2,)", &[1, 10]));
    assert_writes(&folder, "multiply m v", "<f8", "(2,)", &[21, 43]);
    assert_writes(&folder, "multiply v m", "<f8", "(2,)", &[31, 42]);
    assert_writes(&folder, "multiply v v", "<f8", "()", &[101]);
    assert_writes(&folder, "transpose v", "<f8", "(2,)", &[1, 10]);
}

#[test]
fn empty_arrays_have_products() {
    for descr in ["<f8", "<i4"] {
        let folder = Folder::new().with("a", array(descr, "(2, 0)", &[])).with("b", array(descr, "(0, 2)", &[]));
        assert_writes(&folder, "multiply a b", descr, "(2, 2)", &[0; 4]);
        assert_writes(&folder, "multiply b a", descr, "(0, 0)", &[]);
        assert_writes(&folder, "transpose a", descr, "(0, 2)", &[]);
    }
}

#[test]
fn int32_overflow_is_refused() {
    Folder::new().with("a", array("<i4", "(1, 1)", &[65_536])).refuses("multiply a a", "int32: it is 4294967296");
}

#[test]
fn damaged_and_unsupported_files_are_refused() {
    for (bytes, cause) in [
        (array("<f8", "(2, 2)", &[1, 2, 3]), "claims 32 bytes of data, but it holds 24"),
        (array("<f8", "(30000, 30000)", &[1]), "claims 7200000000 bytes"),
        (array("<f8", "(1, 1)", &[1, 2]), "more than the 8 bytes"),
        (array("<f8", "(4294967296, 4294967296)", &[]), "beyond the limit"),
        (array("<f8", "(0, 9999999999999)", &[]), "beyond the limit"),
        (array("<f8", "[4294967296, 4294967296]", &[]), "beyond the limit"),
        (array("<f8", "(1, 1, 1)", &[1]), "3 dimensions"),
        (array("<f8", "()", &[1]), "0 dimensions"),
        (array("<f8", "(-1, 1)", &[1]), "negative"),
        (array("<f8", "(1, 1", &[1]), "header is damaged"),
        (array("<f8", &"(".repeat(40), &[1]), "header"),
        (file("<c32", "False", "(1, 1)", &[0; 32]), "dtype '<c32'"),
        (file("|O", "False", "(1, 1)", &[]), "dtype '|O'"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "header is truncated"),
    ] {
        Folder::new().with("a.npy", bytes).refuses("transpose a.npy", cause);
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = array("<i4", "(1, 2)", &[1, 2]);
    for length in (1..whole.len()).step_by(3) {
        Folder::new().with("a.npy", &whole[..length]).refuses("transpose a.npy", "truncated");
    }
}

#[test]
fn narrow_types_are_widened() {
    for (descr, bytes, values) in [
        ("|b1", &[0_u8, 1][..], "0\n1\n"),
        ("|u1", &[1, 255], "1\n255\n"),
        ("|i1", &[1, 255], "1\n-1\n"),
        (">u2", &[1, 0, 255, 255], "256\n65535\n"),
        ("<i2", &[1, 0, 255, 255], "1\n-1\n"),
        ("=u4", &[0, 0, 0, 0, 255, 255, 255, 255], "0\n4294967295\n"),
        ("<f2", &[0x00, 0x3e, 0x00, 0xfc], "1.5\n-inf\n"),
    ] {
        // Python 2 wrote its axes like this.
        assert_eq!(Folder::new().with("a", file(descr, "False", "(1L, 2L)", bytes)).prints("transpose a"), values);
    }
    Folder::new().with("a", file("<u8", "False", "(1,)", &[255; 8])).refuses("transpose a", "beyond int64");
}
