//! Hardware event counters, through Linux's `perf_event_open`.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

use crate::measure::results::Counted;

/// A `type` and a `config` of `linux/perf_event.h`.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux is asked"))]
struct Event {
    kind: u32,
    config: u64,
}

const CYCLES: Event = Event { kind: 0, config: 0 };
const INSTRUCTIONS: Event = Event { kind: 0, config: 1 };
/// On Arm the generic event for cache misses counts L1's refills, so the last level's read misses are asked for by name.
const LAST_LEVEL_MISSES: Event = if cfg!(any(target_arch = "aarch64", target_arch = "arm")) {
    Event { kind: 3, config: 2 | 1 << 16 }
} else {
    Event { kind: 0, config: 3 }
};
/// From the lowest byte of `config` up: the L1 data cache, reads, misses.
const L1_READ_MISSES: Event = Event { kind: 3, config: 1 << 16 };

/// The events of this thread, in user mode, that the system agreed to count.
pub struct Counters([io::Result<File>; 4]);

impl Counters {
    pub fn open() -> Self {
        Self([CYCLES, INSTRUCTIONS, L1_READ_MISSES, LAST_LEVEL_MISSES].map(open))
    }

    /// The reason why no event can be counted, or `None` if some can.
    pub fn refusal(&self) -> Option<String> {
        let [Err(error), Err(_), Err(_), Err(_)] = &self.0 else { return None };
        Some(match error.kind() {
            ErrorKind::NotFound => "the system offers none, as is usual in a virtual machine".into(),
            ErrorKind::PermissionDenied => "permission denied; see the sysctl kernel.perf_event_paranoid".into(),
            _ => error.to_string(),
        })
    }

    /// Runs `job`, and tells what happened meanwhile.
    pub fn during<T>(&self, job: impl FnOnce() -> T) -> (T, Option<Counted>) {
        let read_all = || self.0.each_ref().map(|counter| Reading::of(counter.as_ref().ok()?));
        let (before, value, after) = (read_all(), job(), read_all());
        let [cycles, instructions, l1_read_misses, last_level_misses] =
            std::array::from_fn(|index| after[index]?.since(before[index]?));
        let counted = Counted { cycles, instructions, l1_read_misses, last_level_misses };
        (value, (counted != Counted::default()).then_some(counted))
    }
}

#[derive(Clone, Copy)]
struct Reading {
    count: u64,
    time_enabled: u64,
    time_running: u64,
}

impl Reading {
    fn of(mut counter: &File) -> Option<Self> {
        let mut words = [[0; size_of::<u64>()]; 3];
        counter.read_exact(words.as_flattened_mut()).ok()?;
        let [count, time_enabled, time_running] = words.map(u64::from_ne_bytes);
        Some(Self { count, time_enabled, time_running })
    }

    /// The count since `earlier`. The system multiplexes events when it has too few counters, so this scales to the
    /// whole time.
    fn since(self, earlier: Self) -> Option<u64> {
        let scaled = u128::from(self.count - earlier.count) * u128::from(self.time_enabled - earlier.time_enabled);
        scaled.checked_div((self.time_running - earlier.time_running).into())?.try_into().ok()
    }
}

#[cfg(target_os = "linux")]
fn open(Event { kind, config }: Event) -> io::Result<File> {
    use std::os::fd::FromRawFd;

    /// The first version of `perf_event_attr`, which every kernel takes.
    #[repr(C)]
    #[derive(Default)]
    struct Attributes {
        kind: u32,
        size: u32,
        config: u64,
        sampling: [u64; 2],
        read_format: u64,
        flags: u64,
        unused: [u64; 2],
    }
    const TIMES_ENABLED_AND_RUNNING: u64 = 0b11;
    const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 0b11 << 5;
    const CLOSE_ON_EXEC: libc::c_ulong = 8;

    let attributes = Attributes {
        kind,
        size: size_of::<Attributes>() as u32,
        config,
        read_format: TIMES_ENABLED_AND_RUNNING,
        flags: EXCLUDE_KERNEL_AND_HYPERVISOR,
        ..Attributes::default()
    };
    let (this_thread, any_processor, no_group) = (0, -1, -1);
    // SAFETY: the attributes are as long as they say, and a descriptor that comes back is new and ours.
    unsafe {
        let attributes = &raw const attributes;
        match libc::syscall(libc::SYS_perf_event_open, attributes, this_thread, any_processor, no_group, CLOSE_ON_EXEC)
        {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor as _)),
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn open(_: Event) -> io::Result<File> {
    Err(io::Error::other("they are read on Linux only"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file stands in for each counter, with the two readings that the kernel would give.
    #[test]
    fn each_event_is_the_difference_of_its_readings() {
        use std::io::{Seek, Write};
        let counter = |events: u64| {
            let mut file = tempfile::tempfile()?;
            file.write_all([5, 100, 100, 5 + events, 200, 200].map(u64::to_ne_bytes).as_flattened())?;
            file.rewind().map(|()| file)
        };
        let counters = Counters([counter(1000), counter(3000), Err(ErrorKind::NotFound.into()), counter(7)]);
        let expected =
            Counted { cycles: Some(1000), instructions: Some(3000), l1_read_misses: None, last_level_misses: Some(7) };
        assert_eq!((counters.refusal(), counters.during(|| ()).1), (None, Some(expected)));
    }

    #[test]
    fn a_refusal_is_explained() {
        let counters = Counters([(); 4].map(|()| Err(ErrorKind::PermissionDenied.into())));
        assert!(counters.refusal().unwrap().contains("perf_event_paranoid"));
        assert_eq!(counters.during(|| ()).1, None);
    }

    /// The kernel counts page faults itself, so this needs no hardware counters.
    #[test]
    #[ignore = "needs Linux, and permission to call perf_event_open"]
    fn the_kernel_counts_page_faults() {
        let counters = Counters([Event { kind: 1, config: 2 }; 4].map(open));
        let (_, counted) = counters.during(|| std::hint::black_box(vec![1_u8; 64 << 20]));
        assert_eq!(counters.refusal(), None);
        assert!(counted.unwrap().cycles.is_some_and(|faults| (16..20_000).contains(&faults)), "{counted:?}");
    }

    #[test]
    fn scales_a_count_that_took_turns() {
        let earlier = Reading { count: 10, time_enabled: 100, time_running: 50 };
        assert_eq!(Reading { count: 40, time_enabled: 300, time_running: 100 }.since(earlier), Some(120));
        assert_eq!(Reading { time_enabled: 300, ..earlier }.since(earlier), None);
    }
}
