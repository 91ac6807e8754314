//! Reads executable files: which one a command really runs, its segments, and its functions' symbols.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, Sym};

use crate::error::Obstacle;
use crate::system;

/// Linux follows this many scripts whose interpreters are scripts, and reads this much of each one's first line.
const MAX_SCRIPTS: usize = 5;
const FIRST_LINE_BYTES: usize = 256;

/// Why a command can't be run under the recorder.
pub(crate) enum Refusal {
    /// The kernel would refuse it too.
    Unrunnable(io::Error),
    Unrecordable(Obstacle),
}

/// Follows `#!` lines as the kernel does. Returns the ELF file to load, and its arguments.
pub(crate) fn resolve(path: &Path, mut arguments: Vec<OsString>) -> Result<(PathBuf, Vec<OsString>), Refusal> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_SCRIPTS {
        let file = open_executable(&path)?;
        let mut start = [0; FIRST_LINE_BYTES];
        let length = file.read_at(&mut start, 0).map_err(Refusal::Unrunnable)?;
        let Some(line) = start[..length].strip_prefix(b"#!") else {
            check_elf(&file)?;
            return Ok((path, arguments));
        };
        let line = line.split(|&byte| byte == b'\n' || byte == 0).next().unwrap_or(line);
        let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
        let line = &line[line.iter().take_while(|it| is_blank(it)).count()..];
        let line = &line[..line.len() - line.iter().rev().take_while(|it| is_blank(it)).count()];
        let (interpreter, rest) = line.split_at(line.iter().position(is_blank).unwrap_or(line.len()));
        let option = &rest[rest.iter().take_while(|it| is_blank(it)).count()..];
        let words = [interpreter, option]
            .into_iter()
            .filter(|word| !word.is_empty())
            .map(|word| OsStr::from_bytes(word).into());
        arguments.splice(..arguments.len().min(1), words.chain([path.into_os_string()]));
        path = OsStr::from_bytes(interpreter).into();
    }
    Err(Refusal::Unrunnable(io::Error::from_raw_os_error(libc::ELOOP)))
}

/// Fails as `execve` would, unless the caller may run the file.
pub(crate) fn check_executable(path: &Path) -> io::Result<()> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: The name is a C string.
    if unsafe { libc::faccessat(libc::AT_FDCWD, name.as_ptr(), libc::X_OK, libc::AT_EACCESS) } != 0 {
        return Err(io::Error::last_os_error());
    }
    if path.metadata()?.is_file() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EACCES)) }
}

fn open_executable(path: &Path) -> Result<File, Refusal> {
    check_executable(path).map_err(Refusal::Unrunnable)?;
    File::open(path).map_err(|_| Refusal::Unrecordable(Obstacle::Unreadable))
}

fn check_elf(file: &File) -> Result<(), Refusal> {
    let metadata = file.metadata().map_err(Refusal::Unrunnable)?;
    // SAFETY: These calls have no preconditions.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    let sets = |bit, owner, own| metadata.mode() & bit != 0 && owner != own;
    if sets(libc::S_ISUID, metadata.uid(), user) || sets(libc::S_ISGID, metadata.gid(), group) {
        return Err(Refusal::Unrecordable(Obstacle::Privileged));
    }
    let elf = ElfFile::map(file.as_raw_fd()).ok_or(Refusal::Unrecordable(Obstacle::Format))?;
    elf.interpreter().map_or(Ok(()), |interpreter| open_executable(interpreter).map(drop))
}

/// A function's symbol, and the addresses that its file gives it.
pub(crate) struct Function<'a> {
    pub name: &'a [u8],
    pub addresses: Range<u64>,
}

/// An x86-64 executable or shared library, mapped for reading.
pub(crate) struct ElfFile {
    address: u64,
    bytes: usize,
}

impl ElfFile {
    pub fn map(descriptor: RawFd) -> Option<Self> {
        let mut status = std::mem::MaybeUninit::<libc::stat>::zeroed();
        // SAFETY: `fstat` fills in the structure, which is valid as zeros too. The kernel chooses free addresses.
        let file = unsafe {
            system::call(libc::SYS_fstat, [descriptor as u64, system::output(&mut status)]).ok()?;
            let bytes = status.assume_init().st_size as u64;
            let arguments = [0, bytes, libc::PROT_READ as u64, libc::MAP_PRIVATE as u64, descriptor as u64];
            Self { address: system::call(libc::SYS_mmap, arguments).ok()?, bytes: bytes as usize }
        };
        let header = FileHeader64::<LE>::parse(file.data()).ok()?;
        let is_program =
            header.e_machine(LE) == elf::EM_X86_64 && matches!(header.e_type(LE), elf::ET_EXEC | elf::ET_DYN);
        (is_program && file.segments(elf::PT_LOAD).next().is_some()).then_some(file)
    }

    fn data(&self) -> &[u8] {
        // SAFETY: The mapping lasts as long as `self`.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.bytes) }
    }

    pub fn header(&self) -> &FileHeader64<LE> {
        FileHeader64::parse(self.data()).expect("the header was checked when the file was mapped")
    }

    pub fn segments(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        let all = self.header().program_headers(LE, self.data()).unwrap_or_default();
        all.iter().filter(move |segment| segment.p_type(LE) == kind)
    }

    /// The dynamic linker that the file asks for.
    pub fn interpreter(&self) -> Option<&Path> {
        let name = self.segments(elf::PT_INTERP).next()?.interpreter(LE, self.data()).ok()??;
        Some(OsStr::from_bytes(name).as_ref())
    }

    /// The address that the file gives to the mapping of code that starts at `offset`.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let mut code = self.segments(elf::PT_LOAD).filter(|segment| segment.p_flags(LE) & elf::PF_X != 0);
        code.find(|it| system::page_floor(it.p_offset(LE)) == offset).map(|it| system::page_floor(it.p_vaddr(LE)))
    }

    /// The address that the file gives to a symbol that it defines.
    pub fn symbol(&self, name: &[u8]) -> Option<u64> {
        let sections = self.header().sections(LE, self.data()).ok()?;
        [elf::SHT_DYNSYM, elf::SHT_SYMTAB].into_iter().find_map(|kind| {
            let table = sections.symbols(LE, self.data(), kind).ok()?;
            let symbol = table.iter().find(|it| !it.is_undefined(LE) && it.name(LE, table.strings()) == Ok(name))?;
            Some(symbol.st_value(LE))
        })
    }

    /// Whether these bytes are among the file's constants.
    pub fn has_constant(&self, bytes: &[u8]) -> bool {
        let sections = self.header().sections(LE, self.data()).unwrap_or_default();
        let constants = sections.section_by_name(LE, b".rodata").and_then(|(_, it)| it.data(LE, self.data()).ok());
        constants.is_some_and(|constants| memchr::memmem::find(constants, bytes).is_some())
    }

    /// The functions that the file defines.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        let sections = self.header().sections(LE, self.data()).unwrap_or_default();
        let tables = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].map(|kind| sections.symbols(LE, self.data(), kind));
        tables.into_iter().flatten().flat_map(|table| {
            let defined = table.iter().filter(|it| it.st_type() == elf::STT_FUNC && !it.is_undefined(LE));
            defined.filter_map(move |symbol| {
                let addresses = symbol.st_value(LE)..symbol.st_value(LE).saturating_add(symbol.st_size(LE));
                Some(Function { name: symbol.name(LE, table.strings()).ok()?, addresses })
            })
        })
    }

    /// The position in the file of the byte that has this address.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let within = |segment: &ProgramHeader64<LE>| address.wrapping_sub(segment.p_vaddr(LE));
        let segment = self.segments(elf::PT_LOAD).find(|segment| within(segment) < segment.p_filesz(LE))?;
        Some(segment.p_offset(LE).wrapping_add(within(segment)))
    }

    /// The file's bytes from this address on.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.data().get(self.offset_of(address)? as usize..)
    }

    /// The address in this file that a pointer holds once the file is loaded, such as one of the global offset table.
    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        let sections = self.header().sections(LE, self.data()).ok()?;
        let mut relocations = sections.iter().filter_map(|it| it.rela(LE, self.data()).ok()?).flat_map(|(all, _)| all);
        match relocations.find(|it| it.r_offset(LE) == address) {
            Some(it) => (it.r_type(LE, false) == elf::R_X86_64_RELATIVE).then(|| it.r_addend(LE) as u64),
            None => Some(u64::from_le_bytes(*self.bytes_at(address)?.first_chunk()?)),
        }
    }
}

impl Drop for ElfFile {
    fn drop(&mut self) {
        // SAFETY: Everything that points into the mapping borrows from `self`.
        let _ = unsafe { system::call(libc::SYS_munmap, [self.address, self.bytes as u64]) };
    }
}
