//! Makes the program's mappings, and keeps track of those that can hold code.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{
    MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE,
};

use super::intervals::Intervals;
use super::limits::has_room_for;
use super::process::Process;
use super::watched::WatchedFunctions;
use crate::channel::{Message, Slot};
use crate::executable::ElfFile;
use crate::program::Watch;
use crate::system::{self, PAGE_BYTES, SystemResult, page_ceiling};
use crate::translate::Mutability;

/// The real `brk` is the loader's, so the program's heap is a reserved range. Past its end, `malloc` turns to `mmap`.
pub(super) const HEAP_BYTES: u64 = 1 << 34;

pub(super) struct AddressSpace {
    executable: Intervals,
    writable_code: Intervals,
    /// What is shared can be written through another mapping.
    shared: Intervals,
    heap: Range<u64>,
    /// By their first addresses.
    code_files: BTreeMap<u64, CodeFile>,
    pub watched: WatchedFunctions,
}

/// A part of a file that was mapped as code.
#[derive(PartialEq, Eq)]
pub(super) struct CodeFile {
    pub addresses: Range<u64>,
    pub path: PathBuf,
    pub offset: u64,
}

/// The arguments of `mmap`.
#[derive(Clone, Copy)]
pub(crate) struct MapRequest {
    pub address: u64,
    pub bytes: u64,
    pub protection: i32,
    pub flags: i32,
    pub descriptor: RawFd,
    pub offset: u64,
}

impl AddressSpace {
    pub fn new(watch_list: Vec<Watch>) -> SystemResult<Self> {
        let heap = system::reserve(HEAP_BYTES, PROT_NONE)?;
        let (executable, writable_code, shared, code_files) = Default::default();
        let watched = WatchedFunctions::new(watch_list);
        Ok(Self { executable, writable_code, shared, heap: heap..heap, code_files, watched })
    }

    /// Up to `bytes` bytes at `address`, as far as the program may execute them.
    pub fn code(&self, address: u64, bytes: usize) -> &[u8] {
        let Some(end) = self.executable.end_after(address) else { return &[] };
        // SAFETY: Whatever is executable is mapped for reading too, and can't be unmapped without the lock.
        unsafe { std::slice::from_raw_parts(address as *const u8, bytes.min((end - address) as usize)) }
    }

    /// The code from `address` to the end of its page, if it is a file's and can't be written to.
    pub fn settled_code(&self, address: u64) -> &[u8] {
        let is_settled =
            self.code_file(address).is_some() && self.mutability(address..address + 1) == Mutability::Constant;
        self.code(address, if is_settled { (PAGE_BYTES - address % PAGE_BYTES) as usize } else { 0 })
    }

    pub fn code_file(&self, address: u64) -> Option<&CodeFile> {
        let (_, file) = self.code_files.range(..=address).next_back()?;
        file.addresses.contains(&address).then_some(file)
    }

    pub fn mutability(&self, code: Range<u64>) -> Mutability {
        if self.writable_code.overlaps(&code) || self.shared.overlaps(&code) {
            Mutability::Writable
        } else {
            Mutability::Constant
        }
    }

    fn set_protection(&mut self, addresses: Range<u64>, protection: i32) {
        self.executable.set(addresses.clone(), protection & PROT_EXEC != 0);
        self.writable_code.set(addresses, protection & PROT_EXEC != 0 && protection & PROT_WRITE != 0);
    }
}

/// The translator must be able to read whatever the program can execute.
fn readable(protection: i32) -> u64 {
    (if protection & PROT_EXEC != 0 { protection | PROT_READ } else { protection }) as u64
}

fn pages(address: u64, bytes: u64) -> Range<u64> {
    address..page_ceiling(address.saturating_add(bytes))
}

impl Process {
    /// # Safety
    ///
    /// The request must not replace any of the recorder's memory.
    pub(crate) unsafe fn map(&mut self, request: MapRequest, slot: Slot) -> SystemResult {
        let MapRequest { address, bytes, protection, flags, descriptor, offset } = request;
        // SAFETY: The caller answers for the addresses.
        let start = unsafe {
            system::call(
                libc::SYS_mmap,
                [address, bytes, readable(protection), flags as u64, descriptor as u64, offset],
            )
        }?;
        let is_file = flags & MAP_ANONYMOUS == 0;
        let path = is_file
            .then(|| std::fs::read_link(format!("/proc/thread-self/fd/{descriptor}")).ok())
            .flatten()
            .unwrap_or_default();
        self.mapped(
            pages(start, bytes),
            protection,
            flags & MAP_SHARED != 0,
            path.as_os_str().as_bytes(),
            offset,
            slot,
        );
        if flags & libc::MAP_HUGETLB != 0 {
            slot.send(&Message::HugePages { start, end: start.saturating_add(bytes) });
        }
        if is_file && protection & PROT_EXEC != 0 {
            if !self.memory.watched.is_empty()
                && let Some(file) = ElfFile::map(descriptor)
            {
                self.memory.watched.find(&file, pages(start, bytes), offset);
            }
            self.memory.code_files.insert(start, CodeFile { addresses: pages(start, bytes), path, offset });
        }
        Ok(start)
    }

    /// Notes a new mapping, which has an empty path if it shows no file.
    pub(crate) fn mapped(
        &mut self,
        addresses: Range<u64>,
        protection: i32,
        shared: bool,
        path: &[u8],
        offset: u64,
        slot: Slot,
    ) {
        self.forget(addresses.clone());
        self.memory.set_protection(addresses.clone(), protection);
        self.memory.shared.set(addresses.clone(), shared);
        let executable = protection & PROT_EXEC != 0;
        slot.send(&Message::Map { start: addresses.start, end: addresses.end, offset, executable, shared, path });
    }

    fn forget(&mut self, addresses: Range<u64>) {
        self.translator.cache.discard(addresses.clone());
        self.translator.storing_returns.retain(|address| !addresses.contains(address));
        let files = &mut self.memory.code_files;
        while let Some((&start, _)) =
            files.range(..addresses.end).next_back().filter(|(_, file)| file.addresses.end > addresses.start)
        {
            files.remove(&start);
        }
        self.memory.set_protection(addresses.clone(), PROT_NONE);
        self.memory.shared.set(addresses.clone(), false);
        self.memory.watched.forget(addresses);
    }

    /// Notes that some memory has a new protection.
    pub(crate) fn protected(&mut self, addresses: Range<u64>, protection: i32) {
        if protection & PROT_EXEC == 0 || protection & PROT_WRITE != 0 || self.memory.writable_code.overlaps(&addresses)
        {
            self.translator.cache.suspend(addresses.clone());
        }
        self.memory.set_protection(addresses, protection);
    }

    /// Makes a call of `mmap`, `munmap`, `mremap`, `brk`, `mprotect` or `pkey_mprotect`.
    ///
    /// # Safety
    ///
    /// The call must not affect any of the recorder's memory.
    pub(super) unsafe fn change_mappings(&mut self, number: i64, arguments: [u64; 6], slot: Slot) -> SystemResult {
        let [address, bytes, third, fourth, fifth, sixth] = arguments;
        // SAFETY: The caller answers for the addresses.
        let call = |arguments: [u64; 6]| unsafe { system::call(number, arguments) };
        match number {
            libc::SYS_mmap => {
                let request = MapRequest {
                    address,
                    bytes,
                    protection: third as i32,
                    flags: fourth as i32,
                    descriptor: fifth as i32,
                    offset: sixth,
                };
                // SAFETY: The caller answers for the addresses.
                unsafe { self.map(request, slot) }
            }
            libc::SYS_munmap => call(arguments).inspect(|_| {
                let addresses = pages(address, bytes);
                slot.send(&Message::Unmap { start: addresses.start, end: addresses.end });
                self.forget(addresses);
            }),
            libc::SYS_mremap => {
                call(arguments).inspect(|&start| self.moved(pages(address, bytes), pages(start, third), slot))
            }
            libc::SYS_brk => Ok(self.move_break(address, slot)),
            _ => call([address, bytes, readable(third as i32), fourth, 0, 0]).inspect(|_| {
                let mut addresses = pages(address, bytes);
                if third as i32 & libc::PROT_GROWSDOWN != 0 {
                    // The change reaches down to the stack's end, and the usual limit of a stack stands in for that.
                    addresses.start = addresses.start.saturating_sub(8 << 20);
                }
                self.protected(addresses, third as i32);
            }),
        }
    }

    fn moved(&mut self, old: Range<u64>, new: Range<u64>, slot: Slot) {
        let holds = |set: &Intervals| set.end_after(old.start).is_some();
        let (executable, writable, shared) =
            (holds(&self.memory.executable), holds(&self.memory.writable_code), holds(&self.memory.shared));
        slot.send(&Message::Remap { old_start: old.start, old_end: old.end, start: new.start, end: new.end });
        self.forget(old);
        self.forget(new.clone());
        self.memory.executable.set(new.clone(), executable);
        self.memory.writable_code.set(new.clone(), writable);
        self.memory.shared.set(new, shared);
    }

    /// Does what `brk` does, and returns the heap's end.
    fn move_break(&mut self, wanted: u64, slot: Slot) -> u64 {
        let Range { start, end } = self.memory.heap;
        if !(start..=start + HEAP_BYTES).contains(&wanted) || wanted > end && !has_room_for(wanted - start) {
            return end;
        }
        let changed = page_ceiling(end.min(wanted))..page_ceiling(end.max(wanted));
        if !changed.is_empty() {
            let (protection, flags) =
                if wanted > end { (PROT_READ | PROT_WRITE, 0) } else { (PROT_NONE, MAP_NORESERVE) };
            let flags = flags | MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
            // SAFETY: The addresses were reserved for the heap.
            if unsafe {
                system::call(
                    libc::SYS_mmap,
                    [changed.start, changed.end - changed.start, protection as u64, flags as u64, u64::MAX],
                )
            }
            .is_err()
            {
                return end;
            }
            self.forget(changed);
        }
        self.memory.heap.end = wanted;
        slot.send(&Message::Heap { start, end: wanted });
        wanted
    }
}
