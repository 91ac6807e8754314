//! The shared memory through which records go from the program's threads to the collector.
//!
//! It has a [`Header`], and then a [`Slot`] for each thread. A slot starts with the ring's [`Control`] words. The
//! thread's registers follow, and the rest is the ring. While a thread runs, its `gs` register points at its slot, so a
//! position in the ring is an offset from the slot's start. Each block publishes its record as it ends. Nothing is
//! therefore lost when a process is killed.

mod message;
mod ring;

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

pub(crate) use message::{
    COUNT_BITS, MAX_BLOCKS, MAX_TEXT_BYTES, MAX_VALUES, Message, Record, RunHeader, Stamp, Ticket,
};
pub(crate) use ring::{Control, LEAST_ROOM, RING_START, RingLength, Slot};

use crate::program::{Linkage, Options, Sampling, Size, Watch};
use crate::{Error, system};

pub(crate) const SLOTS: usize = 4096;
pub(crate) const SLOT_BYTES: usize = 1 << 22;
const HEADER_BYTES: usize = 1 << 16;
pub(crate) const TOTAL_BYTES: usize = HEADER_BYTES + SLOTS * SLOT_BYTES;

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;
/// A thread has called for the collector since it last slept.
const CALLED: u32 = 2;

/// What all threads and the collector share. It is valid whatever its bytes are.
#[repr(C)]
pub(crate) struct Header {
    /// The last [`Ticket`] that was taken.
    ticket: AtomicU64,
    /// About how many instructions all threads have run. It is kept only for sampling.
    clock: AtomicU64,
    /// [`AWAKE`], [`ASLEEP`] or [`CALLED`].
    collector_state: AtomicU32,
    collector_pid: AtomicU32,
    /// Once this is set, nobody reads the rings, and threads overwrite them instead of waiting.
    closed: AtomicBool,
    pin_hash_seeds: AtomicBool,
    is_sampled: AtomicBool,
    burst: AtomicU64,
    pause: AtomicU64,
    taken: [AtomicBool; SLOTS],
    /// For each watched function, two letters for its size, one for its linkage, its name, and a line feed.
    watch: [AtomicU8; 1 << 14],
}

const _: () = assert!(size_of::<Header>() <= HEADER_BYTES);

/// A mapping of the shared memory.
#[derive(Debug)]
pub(crate) struct Channel {
    base: usize,
}

impl Channel {
    /// Makes new shared memory. Other processes can open it for as long as the file is kept.
    pub fn create(options: &Options) -> Result<(Self, File), Error> {
        // SAFETY: The name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"tilewright".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error().into());
        }
        // SAFETY: The descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(TOTAL_BYTES as u64)?;
        let channel = Self::map(&file)?;
        let header = channel.header();
        header.collector_pid.store(std::process::id(), Relaxed);
        header.pin_hash_seeds.store(options.pin_hash_seeds, Relaxed);
        let sampling = options.sampling.unwrap_or_default();
        header.is_sampled.store(options.sampling.is_some(), Relaxed);
        header.burst.store(sampling.burst, Relaxed);
        header.pause.store(sampling.pause, Relaxed);
        let names: Vec<u8> = options.watch.iter().flat_map(encode_watch).collect();
        let room = header.watch.get(..names.len()).ok_or(Error::TooManyWatched)?;
        room.iter().zip(names).for_each(|(place, byte)| place.store(byte, Relaxed));
        Ok((channel, file))
    }

    pub fn map(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() != TOTAL_BYTES as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (bytes, protection) = (TOTAL_BYTES as u64, (libc::PROT_READ | libc::PROT_WRITE) as u64);
        // SAFETY: The kernel chooses free addresses. Leaving them out of core dumps changes no memory.
        unsafe {
            let base =
                system::call(libc::SYS_mmap, [0, bytes, protection, libc::MAP_SHARED as u64, file.as_raw_fd() as u64])?;
            system::call(libc::SYS_madvise, [base, bytes, libc::MADV_DONTDUMP as u64])?;
            Ok(Self { base: base as usize })
        }
    }

    pub fn header(&self) -> &Header {
        // SAFETY: The mapping starts with a header, which is made of atomics, and it lasts as long as `self`.
        unsafe { &*(self.base as *const Header) }
    }

    /// Numbers past the last slot wrap around.
    pub fn slot(&self, number: usize) -> Slot<'_> {
        let number = number % SLOTS;
        // SAFETY: The slot lies within the mapping, which lasts as long as `self`.
        unsafe { Slot::new(self.header(), number, self.base + HEADER_BYTES + number * SLOT_BYTES) }
    }

    /// Takes a free slot, with an empty ring. The collector frees it when it has read the thread's last record.
    pub fn take_slot(&self, length: RingLength) -> Option<Slot<'_>> {
        let number = self.header().taken.iter().position(|taken| !taken.load(Relaxed) && !taken.swap(true, SeqCst))?;
        let slot = self.slot(number);
        slot.reset(length);
        Some(slot)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: Everything that points into the mapping borrows from `self`.
        let _ = unsafe { system::call(libc::SYS_munmap, [self.base as u64, TOTAL_BYTES as u64]) };
    }
}

fn encode_watch(Watch { name, size, linkage }: &Watch) -> Vec<u8> {
    let linkage = match linkage {
        Linkage::External => b"e",
        Linkage::Internal => b"i",
        Linkage::CalledByRealloc => b"r",
    };
    [&encode_size(*size)[..], linkage, name.as_bytes(), b"\n"].concat()
}

fn decode_watch(line: &[u8]) -> Option<Watch> {
    let (&[first, second, linkage], name) = line.split_first_chunk()?;
    let linkage = match linkage {
        b'i' => Linkage::Internal,
        b'r' => Linkage::CalledByRealloc,
        _ => Linkage::External,
    };
    Some(Watch { name: String::from_utf8_lossy(name).into(), size: decode_size([first, second]), linkage })
}

fn encode_size(size: Size) -> [u8; 2] {
    let digit = |argument: u8| b'0' + argument.min(3);
    match size {
        Size::None => *b"--",
        Size::Argument(first) => [digit(first), b'-'],
        Size::Product(first, second) => [digit(first), digit(second)],
        Size::Stored(second) => [b'-', digit(second)],
    }
}

fn decode_size(letters: [u8; 2]) -> Size {
    match letters.map(|letter| letter.checked_sub(b'0')) {
        [Some(first), Some(second)] => Size::Product(first, second),
        [Some(first), None] => Size::Argument(first),
        [None, Some(second)] => Size::Stored(second),
        [None, None] => Size::None,
    }
}

impl Header {
    pub fn pins_hash_seeds(&self) -> bool {
        self.pin_hash_seeds.load(Relaxed)
    }

    pub fn sampling(&self) -> Option<Sampling> {
        let sampling = Sampling { burst: self.burst.load(Relaxed), pause: self.pause.load(Relaxed) };
        self.is_sampled.load(Relaxed).then_some(sampling)
    }

    pub fn clock(&self) -> u64 {
        self.clock.load(Relaxed)
    }

    pub fn advance_clock(&self, instructions: u64) {
        self.clock.fetch_add(instructions, Relaxed);
    }

    /// Whether the run is between two bursts.
    pub fn is_paused(&self) -> bool {
        self.sampling().is_some_and(|sampling| sampling.burst_at(self.clock()).is_none())
    }

    pub fn watched(&self) -> Vec<Watch> {
        let text: Vec<u8> = self.watch.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0).collect();
        text.split(|&byte| byte == b'\n').filter_map(decode_watch).collect()
    }

    pub fn close(&self) {
        self.closed.store(true, SeqCst);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Lets the collector sleep until a thread has a good deal for it to read. Returns whether a thread has called.
    pub fn sleep(&self, timeout: Duration) -> bool {
        if self.collector_state.compare_exchange(AWAKE, ASLEEP, SeqCst, SeqCst).is_ok() {
            system::wait(&self.collector_state, ASLEEP, timeout);
        }
        self.collector_state.swap(AWAKE, SeqCst) == CALLED
    }

    pub fn wake_collector(&self) {
        if self.collector_state.load(SeqCst) != CALLED && self.collector_state.swap(CALLED, SeqCst) == ASLEEP {
            system::wake(&self.collector_state);
        }
    }
}
