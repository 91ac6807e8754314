//! The layout of records. A record is either one execution of a block, or a message from the recorder's runtime.

use crate::block::{ResultPlace, WatchedCall};
use crate::decode::{Gpr, Route, Source, WatchPoint};
use crate::error::Obstacle;
use crate::event::{Frame, Purpose};

pub(crate) const COUNT_BITS: u32 = 6;
/// The blocks of one address space have numbers below this.
pub(crate) const MAX_BLOCKS: u32 = 1 << (31 - COUNT_BITS);
/// The most words that follow a [`RunHeader`].
pub(crate) const MAX_VALUES: usize = (1 << COUNT_BITS) - 1;

const MESSAGE_MARK: u64 = 1 << 62;
const FOLLOWS_MARK: u64 = 1 << 61;
const FIELDS: usize = 4;
pub(crate) const MAX_TEXT_BYTES: usize = 4096;
/// A message has a first word, its ticket, its fields, and then its text.
const FIXED_WORDS: usize = 2 + FIELDS;
pub(super) const MAX_MESSAGE_WORDS: usize = FIXED_WORDS + MAX_TEXT_BYTES / 8;

/// The first word of a block's record. It is a sign-extended 32-bit number, so that one instruction can store it.
#[derive(Clone, Copy)]
pub(crate) struct RunHeader(pub u64);

impl RunHeader {
    /// A block is special if the collector must do more than hand its words over.
    pub fn new(number: u32, words: usize, special: bool) -> Self {
        Self((u32::from(special) << 31 | number << COUNT_BITS | words as u32) as i32 as u64)
    }

    /// The block's number, if the word is the header of an ordinary block. Any other word gives [`MAX_BLOCKS`] or more.
    #[inline(always)]
    pub fn ordinary_number(self) -> usize {
        (self.0 >> COUNT_BITS) as usize
    }

    pub fn number(self) -> usize {
        self.ordinary_number() % MAX_BLOCKS as usize
    }

    #[inline(always)]
    pub fn words(self) -> usize {
        self.0 as usize & MAX_VALUES
    }
}

/// A message's place among those of all threads. The first is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(pub u64);

impl Ticket {
    /// The message waits for no other.
    pub const NONE: Self = Self(0);
}

/// Names a point in a thread's run, by its slot, the laps of that slot's ring, and a position in the ring. The stamps
/// of one slot only rise, from one thread to the next too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(pub u64);

impl Stamp {
    const SLOT_SHIFT: u32 = 48;
    const LAP: u64 = super::SLOT_BYTES as u64 * 2;

    /// The start of the slot's first lap.
    pub fn first_lap(slot: usize) -> Self {
        Self((slot as u64) << Self::SLOT_SHIFT)
    }

    pub fn next_lap(self) -> Self {
        Self(self.0 + Self::LAP)
    }

    /// A position in the lap that starts here.
    pub fn at(self, position: u32) -> Self {
        Self(self.0 + u64::from(position))
    }

    pub fn slot(self) -> usize {
        (self.0 >> Self::SLOT_SHIFT) as usize % super::SLOTS
    }

    /// The word of a [`Record::Follows`].
    pub(super) fn encode(self) -> u64 {
        FOLLOWS_MARK | self.0 & (FOLLOWS_MARK - 1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Message<'a> {
    /// The next record is at the ring's start.
    Wrap,
    /// This only orders the thread after others, or before them.
    Synchronise,
    /// Gives the address space's next number to a block. The collector decodes the code again, and so finds the same
    /// layout for the block's records.
    Define(Source<'a>),
    /// The address space drops all its blocks, and numbers them from 0 again.
    Flush,
    /// The thread is about to make another, which writes to this slot.
    Spawn {
        slot: usize,
        new_process: bool,
        shares_memory: bool,
    },
    /// The last `Spawn` has made this process, which may be killed before it can say so itself.
    Forked {
        pid: u32,
    },
    Started {
        pid: u32,
        stack_pointer: u64,
    },
    Ended,
    /// The thread is about to run a program unrecorded, unless `ExecFailed` follows.
    Leaving {
        path: &'a [u8],
        obstacle: Obstacle,
    },
    ExecFailed,
    Exec {
        path: &'a [u8],
        stack_start: u64,
        stack_end: u64,
    },
    Map {
        start: u64,
        end: u64,
        offset: u64,
        executable: bool,
        shared: bool,
        path: &'a [u8],
    },
    Unmap {
        start: u64,
        end: u64,
    },
    HugePages {
        start: u64,
        end: u64,
    },
    Remap {
        old_start: u64,
        old_end: u64,
        start: u64,
        end: u64,
    },
    Heap {
        start: u64,
        end: u64,
    },
    SignalHandler {
        signal: i32,
        stack_pointer: u64,
    },
    SignalReturn,
    SeedPinned,
    RandomnessDrawn,
    /// Some frames for the next `Burst`, each as a stack pointer and a return address.
    Frames(&'a [u8]),
    Burst(Purpose),
    Stored {
        block: u64,
        bytes: u64,
        call: Frame,
    },
    Skipped {
        instructions: u64,
    },
    UnsupportedInstruction {
        address: u64,
    },
    SegmentRefused,
    TooManyThreads,
    TooMuchCode,
}

impl<'a> Message<'a> {
    pub(super) fn encode(&self, ticket: Ticket) -> impl Iterator<Item = u64> {
        let (kind, fields, text): (u64, [u64; FIELDS], &[u8]) = match *self {
            Self::Wrap => (0, [0; FIELDS], &[]),
            Self::Synchronise => (1, [0; FIELDS], &[]),
            Self::Define(Source { address, code, route, watched }) => {
                let (is_trace, taken) = if let Route::Trace(taken) = route { (1, taken) } else { (0, 0) };
                (2, [address, watched.map_or(0, encode_watch_point), is_trace, taken], code)
            }
            Self::Spawn { slot, new_process, shares_memory } => {
                (3, [slot as u64, new_process.into(), shares_memory.into(), 0], &[])
            }
            Self::Started { pid, stack_pointer } => (4, [pid.into(), stack_pointer, 0, 0], &[]),
            Self::Ended => (5, [0; FIELDS], &[]),
            Self::Leaving { path, obstacle } => (6, [obstacle as u64, 0, 0, 0], path),
            Self::ExecFailed => (7, [0; FIELDS], &[]),
            Self::Exec { path, stack_start, stack_end } => (8, [stack_start, stack_end, 0, 0], path),
            Self::Map { start, end, offset, executable, shared, path } => {
                (9, [start, end, offset, u64::from(executable) | u64::from(shared) << 1], path)
            }
            Self::Unmap { start, end } => (10, [start, end, 0, 0], &[]),
            Self::Remap { old_start, old_end, start, end } => (11, [old_start, old_end, start, end], &[]),
            Self::Heap { start, end } => (12, [start, end, 0, 0], &[]),
            Self::SignalHandler { signal, stack_pointer } => (13, [signal as u64, stack_pointer, 0, 0], &[]),
            Self::SignalReturn => (14, [0; FIELDS], &[]),
            Self::SeedPinned => (15, [0; FIELDS], &[]),
            Self::Skipped { instructions } => (16, [instructions, 0, 0, 0], &[]),
            Self::UnsupportedInstruction { address } => (17, [address, 0, 0, 0], &[]),
            Self::SegmentRefused => (18, [0; FIELDS], &[]),
            Self::TooManyThreads => (19, [0; FIELDS], &[]),
            Self::TooMuchCode => (20, [0; FIELDS], &[]),
            Self::Flush => (21, [0; FIELDS], &[]),
            Self::Forked { pid } => (22, [pid.into(), 0, 0, 0], &[]),
            Self::RandomnessDrawn => (23, [0; FIELDS], &[]),
            Self::Frames(frames) => (24, [0; FIELDS], frames),
            Self::Burst(Purpose::Sample { number }) => (25, [number, 0, 0, 0], &[]),
            Self::Burst(Purpose::WatchedCall) => (26, [0; FIELDS], &[]),
            Self::Stored { block, bytes, call } => (27, [block, bytes, call.stack_pointer, call.return_address], &[]),
            Self::HugePages { start, end } => (40, [start, end, 0, 0], &[]),
        };
        let text = &text[..text.len().min(MAX_TEXT_BYTES)];
        let text_words = text.chunks(8).map(|chunk| chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        [MESSAGE_MARK | kind << 16 | text.len() as u64, ticket.0].into_iter().chain(fields).chain(text_words)
    }

    fn decode(kind: u16, [first, second, third, fourth]: [u64; FIELDS], text: &'a [u8]) -> Option<Self> {
        Some(match kind {
            0 => Self::Wrap,
            1 => Self::Synchronise,
            2 => Self::Define(Source {
                address: first,
                code: text,
                route: if third == 0 { Route::Basic } else { Route::Trace(fourth) },
                watched: decode_watch_point(second),
            }),
            3 => {
                Self::Spawn { slot: first as usize % super::SLOTS, new_process: second != 0, shares_memory: third != 0 }
            }
            4 => Self::Started { pid: first as u32, stack_pointer: second },
            5 => Self::Ended,
            6 => Self::Leaving { path: text, obstacle: *Obstacle::ALL.get(first as usize)? },
            7 => Self::ExecFailed,
            8 => Self::Exec { path: text, stack_start: first, stack_end: second },
            9 => Self::Map {
                start: first,
                end: second,
                offset: third,
                executable: fourth & 1 != 0,
                shared: fourth & 2 != 0,
                path: text,
            },
            10 => Self::Unmap { start: first, end: second },
            11 => Self::Remap { old_start: first, old_end: second, start: third, end: fourth },
            12 => Self::Heap { start: first, end: second },
            13 => Self::SignalHandler { signal: first as i32, stack_pointer: second },
            14 => Self::SignalReturn,
            15 => Self::SeedPinned,
            16 => Self::Skipped { instructions: first },
            17 => Self::UnsupportedInstruction { address: first },
            18 => Self::SegmentRefused,
            19 => Self::TooManyThreads,
            20 => Self::TooMuchCode,
            21 => Self::Flush,
            22 => Self::Forked { pid: first as u32 },
            23 => Self::RandomnessDrawn,
            24 => Self::Frames(text),
            25 => Self::Burst(Purpose::Sample { number: first }),
            26 => Self::Burst(Purpose::WatchedCall),
            27 => Self::Stored {
                block: first,
                bytes: second,
                call: Frame { stack_pointer: third, return_address: fourth },
            },
            40 => Self::HugePages { start: first, end: second },
            _ => return None,
        })
    }
}

/// The result is never 0.
fn encode_watch_point(WatchPoint { call: WatchedCall { function, result_place }, arguments }: WatchPoint) -> u64 {
    let is_stored = u64::from(result_place == ResultPlace::Memory);
    (function as u64 + 1) << 33 | is_stored << 32 | u64::from(u32::from_le_bytes(arguments.map(|register| register.0)))
}

fn decode_watch_point(word: u64) -> Option<WatchPoint> {
    let arguments = (word as u32).to_le_bytes().map(|number| Gpr(number % 16));
    let result_place = if word >> 32 & 1 == 1 { ResultPlace::Memory } else { ResultPlace::Register };
    Some(WatchPoint {
        call: WatchedCall { function: ((word >> 33) as usize).checked_sub(1)?, result_place },
        arguments,
    })
}

pub(crate) enum Record<'a> {
    Run(RunHeader, &'a [u64]),
    Message(Ticket, Message<'a>),
    /// The thread's next record comes after this point of another thread's run.
    Follows(Stamp),
}

impl<'a> Record<'a> {
    /// The record at the start of `words` and its length in words, if there is a valid one.
    pub fn decode(words: &'a [u64]) -> Option<(Self, usize)> {
        let first = *words.first()?;
        if first == first as i32 as u64 {
            let header = RunHeader(first);
            return Some((Self::Run(header, words.get(1..=header.words())?), 1 + header.words()));
        }
        if first ^ FOLLOWS_MARK < FOLLOWS_MARK {
            return Some((Self::Follows(Stamp(first ^ FOLLOWS_MARK)), 1));
        }
        if first >> 32 != MESSAGE_MARK >> 32 {
            return None;
        }
        let text_bytes = usize::from(first as u16);
        let length = FIXED_WORDS + text_bytes.div_ceil(8);
        let text = &object::pod::bytes_of_slice(words.get(FIXED_WORDS..length)?)[..text_bytes];
        let message = Message::decode((first >> 16) as u16, *words[2..].first_chunk()?, text)?;
        Some((Self::Message(Ticket(words[1]), message), length))
    }
}
