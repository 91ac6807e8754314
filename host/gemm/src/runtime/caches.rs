//! This machine's data caches, as its operating system or processor describes them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};
use std::vec::Vec;

use crate::plan::CacheSizes;

/// One level of data cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataCache {
    /// The level, where 1 is nearest to the core.
    pub level: usize,
    /// The capacity.
    pub bytes: usize,
    /// The associativity, if the system reports it.
    pub ways: Option<usize>,
    /// The line size, if the system reports it.
    pub line_bytes: Option<usize>,
    /// The number of logical processors that use it, if the system reports it.
    pub sharers: Option<usize>,
}

/// The data caches of the fastest core, nearest first. The list is empty if the machine doesn't report them.
pub fn data_caches() -> &'static [DataCache] {
    static CACHES: LazyLock<Vec<DataCache>> = LazyLock::new(detect);
    &CACHES
}

fn detect() -> Vec<DataCache> {
    let mut caches = from_system();
    #[cfg(target_arch = "x86_64")]
    if caches.is_empty() {
        caches = from_cpuid();
    }
    caches.sort_by_key(|cache| cache.level);
    caches
}

/// The sizes to plan for. No call waits for another, which after a `fork()` might never finish.
pub(crate) fn sizes() -> CacheSizes {
    static SIZES: OnceLock<CacheSizes> = OnceLock::new();
    static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
    match SIZES.get() {
        Some(sizes) => *sizes,
        None if !super::scratch::has_spare_memory() => CacheSizes::COMMON,
        None => {
            let sizes = CacheSizes::with_l3(&detect(), is_amd());
            if IS_CLAIMED.swap(true, Relaxed) { sizes } else { *SIZES.get_or_init(|| sizes) }
        }
    }
}

impl CacheSizes {
    /// The sizes of these caches, with common sizes in place of those that are unknown.
    pub fn of(caches: &[DataCache]) -> Self {
        Self::with_l3(caches, false)
    }

    /// A small L2 comes with a fast L3. Behind a large L2, the L3 is used only if it `is_known_to_be_fast`.
    fn with_l3(caches: &[DataCache], is_known_to_be_fast: bool) -> Self {
        if caches.is_empty() && is_apple_silicon() {
            // A Linux virtual machine on a Mac lists no sizes. These are the M1's, which later chips match or exceed.
            return Self { l1: 128 << 10, l1_ways: 8, l2: 3 << 20, l3: 0, last: 12 << 20 };
        }
        let at = |level| caches.iter().find(|cache| cache.level == level);
        // Two sharers are taken to be the threads of one core, and more to be a cluster of cores, as on Apple's chips.
        let share = |level| at(level).map(|cache| cache.bytes / cache.sharers.filter(|&count| count > 2).unwrap_or(1));
        // Arm's own cores have two or four ways, and Linux often doesn't say which.
        let usual_ways = if cfg!(target_arch = "aarch64") && !is_apple_silicon() { 4 } else { Self::COMMON.l1_ways };
        let l2 = share(2).unwrap_or(Self::COMMON.l2);
        Self {
            l1: share(1).unwrap_or(Self::COMMON.l1),
            l1_ways: at(1).and_then(|cache| cache.ways).unwrap_or(usual_ways),
            l2,
            l3: share(3).filter(|_| is_known_to_be_fast || l2 < 1 << 20).unwrap_or(Self::COMMON.l3),
            last: caches.last().map_or(0, |cache| cache.bytes).max(Self::COMMON.last),
        }
    }
}

/// AMD's L3 is shared by a few neighbouring cores, where that of other large processors is spread over a mesh.
fn is_amd() -> bool {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe, reason = "older compilers need it")]
    // SAFETY: every x86-64 processor has this leaf.
    return unsafe { core::arch::x86_64::__cpuid(0) }.ebx.to_le_bytes() == *b"Auth";
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether the processor is one of Apple's, under macOS or under Linux.
pub fn is_apple_silicon() -> bool {
    const APPLE: u64 = 0x61;
    let implementer = || {
        let midr = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1").ok()?;
        Some(u64::from_str_radix(midr.trim().trim_start_matches("0x"), 16).ok()? >> 24 & 0xff)
    };
    cfg!(target_arch = "aarch64") && (cfg!(target_vendor = "apple") || implementer() == Some(APPLE))
}

#[cfg(not(any(target_os = "macos", windows)))]
fn from_system() -> Vec<DataCache> {
    from_sysfs(&fastest_processor("/sys/devices/system/cpu".as_ref()).join("cache"))
}

/// On Arm, `cpu0` is often a little core. Where Linux gives no capacities, the cores are alike or the fastest is first.
#[cfg(any(test, not(any(target_os = "macos", windows))))]
fn fastest_processor(folder: &std::path::Path) -> std::path::PathBuf {
    let processor = |number: usize| folder.join(std::format!("cpu{number}"));
    let capacity = |number| std::fs::read_to_string(processor(number).join("cpu_capacity")).ok()?.trim().parse().ok();
    let ranks = (0..).map_while(|number| Some((std::cmp::Reverse::<u32>(capacity(number)?), number)));
    processor(ranks.min().map_or(0, |(_, number)| number))
}

#[cfg(any(test, not(any(target_os = "macos", windows))))]
fn from_sysfs(folder: &std::path::Path) -> Vec<DataCache> {
    let describe = |index: std::path::PathBuf| {
        let text =
            |name| std::fs::read_to_string(index.join(name)).ok().map(|text| std::string::String::from(text.trim()));
        let number = |name| text(name)?.trim_end_matches('K').parse::<usize>().ok().filter(|&number| number > 0);
        let count_bits =
            |map: std::string::String| map.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
        (text("type")? != "Instruction").then_some(DataCache {
            level: number("level")?,
            bytes: number("size")? * 1024,
            ways: number("ways_of_associativity"),
            line_bytes: number("coherency_line_size"),
            sharers: text("shared_cpu_map").map(count_bits).map(|count: u32| count as usize),
        })
    };
    let indices = (0..).map(|index| folder.join(std::format!("index{index}")));
    indices.take_while(|index| index.exists()).filter_map(describe).collect()
}

/// The caches of the performance cores: the plain `hw.*` keys describe the efficiency cores. An Intel Mac may lack
/// these keys, and then CPUID answers.
#[cfg(target_os = "macos")]
fn from_system() -> Vec<DataCache> {
    fn number(name: &std::ffi::CStr) -> Option<usize> {
        // Some keys have 32 bits, which fill the low half on these little-endian machines.
        let (mut value, mut size) = (0_usize, size_of::<usize>());
        // SAFETY: the name ends in a NUL, and at most `size` bytes are written to `value`.
        let status =
            unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut size, std::ptr::null_mut(), 0) };
        (status == 0 && value > 0).then_some(value)
    }
    let levels = [
        (1, c"hw.perflevel0.l1dcachesize", Some(1)),
        (2, c"hw.perflevel0.l2cachesize", number(c"hw.perflevel0.cpusperl2")),
        (3, c"hw.perflevel0.l3cachesize", number(c"hw.perflevel0.cpusperl3")),
    ];
    let describe = |(level, key, sharers)| {
        // On Apple's own chips this key gives the line of L2. That of L1 is shorter, and no key gives it.
        let line_bytes = number(c"hw.cachelinesize").filter(|_| level > 1 || !is_apple_silicon());
        Some(DataCache { level, bytes: number(key)?, ways: None, line_bytes, sharers })
    };
    levels.into_iter().filter_map(describe).collect()
}

/// The caches of the core with the largest L1, which on a hybrid chip is a performance core.
#[cfg(windows)]
fn from_system() -> Vec<DataCache> {
    use windows_sys::Win32::System::SystemInformation::{
        CacheData, CacheUnified, GetLogicalProcessorInformation, RelationCache, SYSTEM_LOGICAL_PROCESSOR_INFORMATION,
    };
    /// The call describes at most 64 processors, each of which adds only a few entries.
    const MOST_ENTRIES: usize = 1024;
    const FULLY_ASSOCIATIVE: u8 = 0xff;

    let mut entries = std::vec![SYSTEM_LOGICAL_PROCESSOR_INFORMATION::default(); MOST_ENTRIES];
    let mut bytes = size_of_val(&entries[..]) as u32;
    // SAFETY: the buffer is `bytes` long.
    let succeeded = unsafe { GetLogicalProcessorInformation(entries.as_mut_ptr(), &mut bytes) } != 0;
    entries.truncate(if succeeded { bytes as usize / size_of_val(&entries[0]) } else { 0 });
    let caches = entries.iter().filter(|entry| entry.Relationship == RelationCache);
    // SAFETY: the union is initialised, and holds only integers.
    let caches = caches.map(|entry| (entry.ProcessorMask, unsafe { entry.Anonymous.Cache }));
    let caches = caches.filter(|(_, cache)| cache.Type == CacheData || cache.Type == CacheUnified);
    let first_levels = caches.clone().filter(|(_, cache)| cache.Level == 1);
    let core = first_levels.max_by_key(|(_, cache)| cache.Size).map_or(0, |(processors, _)| processors);
    let own = caches.filter(|(processors, _)| processors & core != 0).map(|(processors, cache)| DataCache {
        level: cache.Level.into(),
        bytes: cache.Size as usize,
        ways: (1..FULLY_ASSOCIATIVE).contains(&cache.Associativity).then_some(cache.Associativity.into()),
        line_bytes: (cache.LineSize > 0).then_some(cache.LineSize.into()),
        sharers: Some(processors.count_ones() as usize),
    });
    own.collect()
}

/// Reads the "deterministic cache parameters", which Intel keeps in leaf 4 and AMD in leaf 0x8000001D.
#[cfg(target_arch = "x86_64")]
fn from_cpuid() -> Vec<DataCache> {
    const NO_MORE: usize = 0;
    const INSTRUCTIONS: usize = 2;
    #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
    // SAFETY: every x86-64 processor has CPUID.
    let cpuid = |leaf, index| unsafe { std::arch::x86_64::__cpuid_count(leaf, index) };
    let bits = |register: u32, lowest: u32, count: u32| (register >> lowest & ((1 << count) - 1)) as usize;
    [4, 0x8000_001d]
        .into_iter()
        .filter(|&leaf| leaf <= cpuid(leaf & 0x8000_0000, 0).eax)
        .flat_map(|leaf| {
            (0..8).map(move |index| cpuid(leaf, index)).take_while(|cache| bits(cache.eax, 0, 5) != NO_MORE)
        })
        .filter(|cache| bits(cache.eax, 0, 5) != INSTRUCTIONS)
        .map(|cache| {
            let (line, ways) = (bits(cache.ebx, 0, 12) + 1, bits(cache.ebx, 22, 10) + 1);
            let (partitions, sets) = (bits(cache.ebx, 12, 10) + 1, cache.ecx as usize + 1);
            DataCache {
                level: bits(cache.eax, 5, 3),
                bytes: line * partitions * ways * sets,
                ways: Some(ways),
                line_bytes: Some(line),
                // CPUID counts the identifiers that are reserved for sharers, which can be far more than there are.
                sharers: None,
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_processor_of_the_highest_capacity_is_described() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(fastest_processor(folder.path()), folder.path().join("cpu0"));
        for (number, capacity) in ["446\n", "446\n", "1024\n", "1024\n"].into_iter().enumerate() {
            let processor = folder.path().join(std::format!("cpu{number}"));
            std::fs::create_dir(&processor).unwrap();
            std::fs::write(processor.join("cpu_capacity"), capacity).unwrap();
        }
        assert_eq!(fastest_processor(folder.path()), folder.path().join("cpu2"));
    }

    #[test]
    fn sysfs_gives_data_caches_and_leaves_unknowns_open() {
        let folder = tempfile::tempdir().unwrap();
        let indices = [
            "type=Data level=1 size=48K ways_of_associativity=12 coherency_line_size=64 shared_cpu_map=0001,00000001",
            "type=Instruction level=1 size=32K",
            "type=Unified level=2 size=2048K ways_of_associativity=0",
            "type=Unified level=3",
        ];
        for (index, files) in indices.into_iter().enumerate() {
            let index = folder.path().join(std::format!("index{index}"));
            std::fs::create_dir(&index).unwrap();
            for (name, value) in files.split(' ').filter_map(|file| file.split_once('=')) {
                std::fs::write(index.join(name), std::format!("{value}\n")).unwrap();
            }
        }
        let first = DataCache { level: 1, bytes: 48 << 10, ways: Some(12), line_bytes: Some(64), sharers: Some(2) };
        let second = DataCache { level: 2, bytes: 2 << 20, ways: None, line_bytes: None, sharers: None };
        assert_eq!(from_sysfs(folder.path()), [first, second]);
    }
}
