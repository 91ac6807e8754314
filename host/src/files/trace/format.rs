//! The trace formats, their names and their labels.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::{Kind, Record};

/// A format for traces. All but [`ChampSim`](Self::ChampSim) are text, with one record a line.
///
/// ```
/// use tilewright::trace::Format;
///
/// assert_eq!(Format::from_path("run.din".as_ref()), Some(Format::Din));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Dinero's `LABEL HEXADDRESS`.
    Din,
    /// Dinero IV's extended `r|w|i|m|c|v HEXADDRESS HEXSIZE`. An access without a size is one byte.
    Xdin,
    /// The log of `valgrind --tool=lackey --trace-mem=yes`: `I|L|S|M HEXADDRESS,SIZE`.
    Lackey,
    /// The text of `tilewright sim --events` and of a board's log: `load|store WORDADDRESS`.
    Events,
    /// The output of Pin's `pinatrace` tools: `IP: R|W HEXADDRESS`, and perhaps a size.
    Pin,
    /// The text of DynamoRIO's `view` tool: `read|write|ifetch SIZE byte(s) @ HEXADDRESS`.
    DrMemtrace,
    /// ChampSim's binary records of 64 bytes, one for each instruction.
    ChampSim,
}

/// The error for a name that isn't a [`Format`].
///
/// ```
/// use tilewright::trace::Format;
///
/// assert!("pcap".parse::<Format>().unwrap_err().to_string().starts_with("unknown trace format"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown trace format {0:?}; use din, xdin, lackey, events, pin, drmemtrace or champsim")]
pub struct UnknownFormat(String);

impl Format {
    const ALL: [Self; 7] =
        [Self::Din, Self::Xdin, Self::Lackey, Self::Events, Self::Pin, Self::DrMemtrace, Self::ChampSim];

    /// The format that the extension names, or else the name that its tool gives a trace, such as `pinatrace.out`.
    /// `.trace` is lackey, as in the CS:APP cache lab.
    pub fn from_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.to_ascii_lowercase();
        match name.rsplit_once('.')?.1 {
            "trace" => Some(Self::Lackey),
            "champsimtrace" => Some(Self::ChampSim),
            "out" | "txt" | "log" if name.starts_with("pinatrace") => Some(Self::Pin),
            "out" | "txt" | "log" if name.starts_with("drmemtrace") => Some(Self::DrMemtrace),
            extension => extension.parse().ok(),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Din => "din",
            Self::Xdin => "xdin",
            Self::Lackey => "lackey",
            Self::Events => "events",
            Self::Pin => "pin",
            Self::DrMemtrace => "drmemtrace",
            Self::ChampSim => "champsim",
        }
    }

    pub(super) fn example(self) -> &'static str {
        match self {
            Self::Din => "0 7ffc10",
            Self::Xdin => "r 7ffc10 8",
            Self::Lackey => " L 7ffc10,8",
            Self::Events => "load 5",
            Self::Pin => "0x401000: R 0x7ffc10",
            Self::DrMemtrace => "3: T7 read 4 byte(s) @ 0x7ffc10 by PC 0x401000",
            // It has no lines.
            Self::ChampSim => "",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        let is_named = |format: &Self| format.name().eq_ignore_ascii_case(name);
        Self::ALL.into_iter().find(is_named).ok_or_else(|| UnknownFormat(name.to_owned()))
    }
}

/// The kind that each one-byte label stands for. A look-up, unlike a `match`, has no branch to mispredict.
pub struct Labels([Option<Kind>; 256]);

pub static DIN_LABELS: Labels = Labels::new(*b"012345", DINERO_KINDS);
pub static XDIN_LABELS: Labels = Labels::new(*b"rwimcv", DINERO_KINDS);
pub static PIN_LABELS: Labels = Labels::new(*b"rw", [Kind::Load, Kind::Store]);
/// `M` is a load, which the parsers follow with a store.
pub static LACKEY_LABELS: Labels = Labels::new(*b"ilsm", [Kind::Fetch, Kind::Load, Kind::Store, Kind::Load]);

/// The fourth is "miscellaneous", which counts as a read.
const DINERO_KINDS: [Kind; 6] = [Kind::Load, Kind::Store, Kind::Fetch, Kind::Load, Kind::Clean, Kind::Invalidate];

impl Labels {
    const fn new<const N: usize>(labels: [u8; N], kinds: [Kind; N]) -> Self {
        let mut table = [None; 256];
        let mut index = 0;
        while index < N {
            table[labels[index] as usize] = Some(kinds[index]);
            table[labels[index].to_ascii_uppercase() as usize] = Some(kinds[index]);
            index += 1;
        }
        Self(table)
    }

    #[inline]
    pub fn kind(&self, label: u8) -> Option<Kind> {
        self.0[usize::from(label)]
    }
}

/// Adds the record of a lackey line with this `label`, and for a modify its store too.
#[inline]
pub fn push_lackey(records: &mut Vec<Record>, label: u8, record: Record) {
    records.push(record);
    if matches!(label, b'M' | b'm') {
        records.push(Record { kind: Kind::Store, ..record });
    }
}
