//! The trace grammars, read straight from their description with `str` methods.

use tilewright::trace::{Format, Kind, Record};

/// The records before the first bad line, and that line's number. Valgrind's messages are not understood.
pub fn parse(text: &[u8], format: Format) -> (Vec<Record>, Option<u64>) {
    let text = String::from_utf8_lossy(text).replace("\r\n", "\n").replace('\r', "\n").to_ascii_lowercase();
    let mut records = Vec::new();
    for (number, line) in (1..).zip(text.split('\n')) {
        let line = line.strip_prefix('\u{feff}').unwrap_or(line).split('#').next().unwrap();
        match parse_line(line, format) {
            Some(found) => records.extend(found),
            None => return (records, Some(number)),
        }
    }
    (records, None)
}

fn parse_line(line: &str, format: Format) -> Option<Vec<Record>> {
    let spaced = if format == Format::Lackey { line.replace(',', " , ") } else { line.to_owned() };
    let words: Vec<&str> = spaced.split_ascii_whitespace().collect();
    let (label, address, size) = match (format, &words[..]) {
        (_, []) => return Some(vec![]),
        (Format::Din, [label, address, ..]) => (*label, hex(address)? / 4 * 4, 4),
        (Format::Xdin, [label, address, size, ..]) => (*label, hex(address)?, hex(size)?),
        (Format::Xdin, [label, address]) => (*label, hex(address)?, 1),
        (Format::Lackey, [label, address, ",", size]) => (*label, hex(address)?, unsigned(size, 10)?),
        (Format::Events, [label, word, ..]) => (*label, unsigned(word, 10)? * 8, 8),
        _ => return None,
    };
    let kinds = match (format, label) {
        (Format::Din, "0" | "3") | (Format::Xdin, "r" | "m") | (Format::Lackey, "l") | (Format::Events, "load") => {
            vec![Kind::Load]
        }
        (Format::Din, "1") | (Format::Xdin, "w") | (Format::Lackey, "s") | (Format::Events, "store") => {
            vec![Kind::Store]
        }
        (Format::Din, "2") | (Format::Xdin | Format::Lackey, "i") => vec![Kind::Fetch],
        (Format::Din, "4") | (Format::Xdin, "c") => vec![Kind::Clean],
        (Format::Din, "5") | (Format::Xdin, "v") => vec![Kind::Invalidate],
        (Format::Lackey, "m") => vec![Kind::Load, Kind::Store],
        _ => return None,
    };
    let is_maintenance = kinds == [Kind::Clean] || kinds == [Kind::Invalidate];
    if address + size > 1 << 64 || !is_maintenance && (size == 0 || size > 1 << 20) {
        return None;
    }
    Some(kinds.into_iter().map(|kind| Record { kind, address: address as u64, size: size as u64 }).collect())
}

fn hex(word: &str) -> Option<u128> {
    unsigned(word.strip_prefix("0x").unwrap_or(word), 16)
}

fn unsigned(word: &str, radix: u32) -> Option<u128> {
    u64::from_str_radix(word, radix).ok().filter(|_| !word.starts_with('+')).map(u128::from)
}
