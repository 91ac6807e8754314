//! Matrix Market files.

use crate::Folder;

fn folder(kind: &str, body: &str) -> Folder {
    Folder::new().with("a", format!("%%MatrixMarket matrix {kind}\n% A comment\n{}\n", body.replace(" / ", "\n")))
}

#[test]
fn every_format_field_and_symmetry() {
    for (kind, body, transposed) in [
        ("coordinate real general", "2 2 3 / 1 1 1.5 / 1 2 2 / 2 2 4", "1.5 0.0 / 2.0 4.0"),
        ("Coordinate Integer General\r", "1 2 2\r /  / 1 2 5\r / 1 2 -1\r", "0 / 4"),
        ("coordinate pattern symmetric", "2 2 2 / 1 1 / 2 1", "1 1 / 1 0"),
        ("coordinate integer skew-symmetric", "2 2 1 / 2 1 7", "0 7 / -7 0"),
        ("coordinate complex hermitian", "2 2 1 / 2 1 1 2", "(0.0+0.0j) (1.0+2.0j) / (1.0-2.0j) (0.0+0.0j)"),
        ("coordinate real general", "1 1 0", "0.0"),
        ("array real general", "2 2 / 1 / 2 / 3 / 4", "1.0 2.0 / 3.0 4.0"),
        ("array integer symmetric", "3 3 / 1 / 2 / 3 / 4 / 5 / 6", "1 2 3 / 2 4 5 / 3 5 6"),
        ("array integer skew-symmetric", "3 3 / 1 / 2 / 3", "0 1 2 / -1 0 3 / -2 -3 0"),
    ] {
        assert_eq!(folder(kind, body).prints("transpose a").trim_end().replace('\n', " / "), transposed, "{kind}");
    }
}

#[test]
fn a_file_that_breaks_its_own_header_is_refused() {
    for (kind, body, cause) in [
        ("coordinate quaternion general", "1 1 0", "the banner must be"),
        ("coordinate real general", "2 2", "line 3"),
        ("coordinate real general", "2 2 2 / 1 1 1", "declares 2 entries, but holds 1"),
        ("coordinate real general", "2 2 1 / 0 1 1", "outside the matrix"),
        ("coordinate real general", "2 2 1 / 1 3 1", "outside the matrix"),
        ("coordinate real general", "2 2 1 / 1 1", "must have 3 fields"),
        ("coordinate real general", "99999 99999 0", "beyond the limit"),
        ("coordinate integer general", "1 1 1 / 1 1 0.5", "declared field"),
        ("coordinate integer general", "1 1 2 / 1 1 9223372036854775807 / 1 1 1", "overflows"),
        ("coordinate real symmetric", "2 2 2 / 1 2 1 / 2 1 1", "only one triangle"),
        ("array real symmetric", "2 3", "must be square"),
    ] {
        folder(kind, body).refuses("transpose a", cause);
    }
}

#[test]
fn a_banner_under_a_title_or_with_damage_is_no_comment() {
    let file = "%%MatrixMarket matrix coordinate integer general\n1 2 1\n1 2 5\n";
    let folder = Folder::new().with("titled", format!("Weights\n{file}")).with("damaged", format!("x{file}"));
    assert_eq!(folder.prints("transpose titled"), "0\n5\n");
    assert_eq!(folder.prints("transpose damaged"), "0\n5\n");
}
