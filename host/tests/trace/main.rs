//! The trace reader and writer.

mod fuzz;
mod naive;

use std::io::{self, Read};
use std::path::Path;

use tilewright::trace::Kind::{Clean, Fetch, Invalidate, Load, Store};
use tilewright::trace::{Error, Fault, Format, Kind, Reader, Record};

/// The records before the first error, and that error.
fn read_all(input: impl Read, format: Format) -> (Vec<Record>, Option<Error>) {
    let mut reader = Reader::new(input, format);
    let mut records = Vec::new();
    loop {
        match reader.next_batch() {
            Ok(Some(batch)) => records.extend_from_slice(batch),
            outcome => return (records, outcome.err()),
        }
    }
}

#[track_caller]
fn assert_reads(text: &str, format: Format, expected: &[(Kind, u64, u64)]) {
    let (records, error) = read_all(text.as_bytes(), format);
    assert!(error.is_none(), "{error:?}");
    assert_eq!(records.iter().map(|record| (record.kind, record.address, record.size)).collect::<Vec<_>>(), expected);
}

fn fault_of(input: impl Read, format: Format) -> (u64, Fault) {
    match read_all(input, format).1 {
        Some(Error::Line { number, fault, .. }) => (number, fault),
        other => panic!("expected a bad line, not {other:?}"),
    }
}

#[test]
fn din_rounds_to_words() {
    let expected = [(Load, 0x10, 4), (Store, 0x7ffc_0000_0004, 4), (Fetch, 0, 4), (Invalidate, 8, 4)];
    assert_reads("0 13\n1 0x7FFC00000007 note\n2 0\n5 8", Format::Din, &expected);
}

#[test]
fn xdin_sizes_are_hex_and_zero_means_the_whole_cache() {
    let text = "\u{feff}# by hand\r\n\r\nR 1008 64\r\nm ffffffffffffffff 1\r\nc 0 0\r\nv 0 100000000\r\n";
    assert_reads(
        text,
        Format::Xdin,
        &[(Load, 0x1008, 100), (Load, u64::MAX, 1), (Clean, 0, 0), (Invalidate, 0, 1 << 32)],
    );
}

#[test]
fn an_access_without_a_size_is_one_byte() {
    assert_reads("r 103f\nW 0x8\n", Format::Xdin, &[(Load, 0x103f, 1), (Store, 8, 1)]);
}

#[test]
fn both_of_pins_tools_are_read() {
    let plain = "0x401000: W 0x7ffc10\n".repeat(20) + "0x401004: R (nil)\n#eof\n";
    assert_reads(&plain, Format::Pin, &[vec![(Store, 0x7f_fc10, 1); 20], vec![(Load, 0, 1)]].concat());
    let with_values = "#\n# A heading\n#\n0x00007f0000001000: R 0x0000000000601040 16 0x1f\n";
    assert_reads(with_values, Format::Pin, &[(Load, 0x60_1040, 16)]);
    assert_eq!(fault_of(&b"r 1000 4\n"[..], Format::Pin), (1, Fault::Label));
}

#[test]
fn dynamorios_view_is_read_with_each_of_its_prefixes() {
    let text = "Output format:\n<--record#-> <--instr#->: <---tid---> <record details>\n------------\n\
        1 0: 77 <marker: chunk footer #0>\n\
        2 1: 77 ifetch      10 byte(s) @ 0x0000000000401000 48 b8 00 00 00 00 00 mov    $0x0, %rax\n\
        2 1: 77                                             00 00 00\n\
        3: T7 read         8 byte(s) @ 0x0000000000001000 by PC 0x0000000000401000\n\
        T7     write 128 byte(s) @ 0x2000\n\
        5 1: W0.T7 pref-r-L1-NT64 byte(s) @ 0x0000000000003000 by PC 0x0000000000401000\n\
        6 1: W0.T7 dflush      64 byte(s) @ 0x0000000000002000 by PC 0x0000000000401000\n\
        7 1: 77 <thread 77 exited>\nView tool results:\n   1 : total instructions\n";
    let expected = [
        (Fetch, 0x40_1000, 10),
        (Load, 0x1000, 8),
        (Store, 0x2000, 128),
        (Clean, 0x2000, 64),
        (Invalidate, 0x2000, 64),
    ];
    assert_reads(text, Format::DrMemtrace, &expected);
    assert_eq!(fault_of(&b"3: T7 read   8 by"[..], Format::DrMemtrace).0, 1);
}

#[test]
fn a_champsim_instruction_fetches_then_loads_then_stores() {
    let instruction =
        [0x40_1000_u64, 0x0605_0403_0201_0101, 0x2000, 0, 0, 0x1000, 0x1008, 0].map(u64::to_le_bytes).concat();
    let trace = instruction.repeat(3000);
    let expected = [(Fetch, 0x40_1000), (Load, 0x1000), (Load, 0x1008), (Store, 0x2000)];
    let (records, error) = read_all(&trace[..], Format::ChampSim);
    assert!(error.is_none() && records.iter().map(|it| (it.kind, it.address)).eq(expected.repeat(3000)));
    assert!(matches!(read_all(&trace[..100], Format::ChampSim).1, Some(Error::Truncated { number: 2, bytes: 36, .. })));
    assert!(matches!(read_all(&[b'r'; 64][..], Format::ChampSim).1, Some(Error::Instruction { number: 1, .. })));
}

#[test]
fn lackey_sizes_are_decimal_and_a_modify_is_two_records() {
    assert_reads(
        "I  0401ab70,3\n M 20,16\n",
        Format::Lackey,
        &[(Fetch, 0x0401_ab70, 3), (Load, 32, 16), (Store, 32, 16)],
    );
}

#[test]
fn events_address_words() {
    let text = "# tile 1\nload 5 line 2 hit\nstore 33 line 16 miss evict 4 write-back\n";
    assert_reads(text, Format::Events, &[(Load, 40, 8), (Store, 264, 8)]);
}

#[test]
fn a_valgrind_log_may_hold_the_programs_output() {
    let long_output = "x".repeat(300_000);
    let log = format!(
        "==7== Lackey\n--7-- warning\n L 1fff000600,8\nHello, world\n L is a letter\nI am here\n\
         no line endI  0493e350,6\n{long_output} S 04000000,4\n==7== Exit code: 0\n"
    );
    assert_reads(&log, Format::Lackey, &[(Load, 0x1f_ff00_0600, 8), (Fetch, 0x0493_e350, 6), (Store, 0x0400_0000, 4)]);

    let mut reader = Reader::new(log.as_bytes(), Format::Lackey);
    while reader.next_batch().unwrap().is_some() {}
    assert_eq!((reader.lines_read(), reader.lines_skipped(), reader.bytes_read()), (9, 5, log.len() as u64));
}

#[test]
fn each_fault_is_named_with_its_line() {
    for (text, format, expected) in [
        ("r 0 4\n\nx 0 4\n", Format::Xdin, (3, Fault::Label)),
        ("r 10000000000000000 4", Format::Xdin, (1, Fault::Address)),
        ("r 0 z\r\n", Format::Xdin, (1, Fault::Size)),
        ("r 0 0", Format::Xdin, (1, Fault::AccessSize)),
        ("w 0 100001", Format::Xdin, (1, Fault::AccessSize)),
        ("r ffffffffffffffff 2", Format::Xdin, (1, Fault::Overflow)),
        ("c 2 ffffffffffffffff", Format::Xdin, (1, Fault::Overflow)),
        ("r\0 \x000\0", Format::Xdin, (1, Fault::NotText)),
        ("load 2305843009213693952", Format::Events, (1, Fault::Overflow)),
        (" L 10,4\nHello\n", Format::Lackey, (2, Fault::Label)),
        ("==7== Lackey\n L 0401zz70,4\n", Format::Lackey, (2, Fault::Address)),
        ("==7== Lackey\nI  0401ab", Format::Lackey, (2, Fault::Size)),
    ] {
        assert_eq!(fault_of(text.as_bytes(), format), expected, "{text:?}");
    }
}

#[test]
fn a_bad_line_far_down_is_quoted_after_all_records_before_it() {
    let text = "r 1000 8\r\n".repeat(100_000) + "r 10g0 8\r\n";
    let (records, error) = read_all(text.as_bytes(), Format::Xdin);
    assert_eq!(records.len(), 100_000);
    assert!(error.unwrap().to_string().starts_with("line 100001: \"r 10g0 8\": the address"));
}

#[test]
fn an_endless_line_is_refused() {
    assert_eq!(fault_of(io::repeat(b'1'), Format::Din), (1, Fault::TooLong));
}

#[test]
fn extensions_name_formats() {
    let format = |path| Format::from_path(Path::new(path));
    assert_eq!(
        ["a.din", "a.XDIN", "a.trace", "a.lackey", "a.events"].map(|path| format(path).unwrap()),
        [Format::Din, Format::Xdin, Format::Lackey, Format::Lackey, Format::Events]
    );
    assert_eq!(format("a.txt"), None);
}
