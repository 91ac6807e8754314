//! Puts the hazards that the emulator has found into the firmware's own terms: its buffers, its lines and its libraries.

use std::collections::HashSet;
use std::ops::Range;

use tilewright_emulator::dma::{self, AccessRole, HazardKind, Master, Sharing, Summary};
use tilewright_model::stream::{Location, place_name};

use super::address_map::{AddressMap, Frame};
use crate::files::chip::{Memory, MemoryKind};

const LINE_BYTES: u64 = 32;
/// A file with one of these in its path is a maker's or a crate's, although it is built with the user's own.
const VENDORS_FILES: [&str; 16] = [
    "/libc/",
    "/libgcc/",
    "/registry/src/",
    "/git/checkouts/",
    "xx_hal",
    "xx_ll_",
    "/core_cm",
    "cachel1_armv7.h",
    "/cmsis_",
    "/fsl_",
    "/pico-sdk/",
    "/rp2_common/",
    "/teensy4/",
    "/zephyr/drivers/",
    "/zephyr/include/",
    "/zephyr/arch/",
];

/// A hazard, as the report tells it.
pub struct Hazard {
    pub kind: HazardKind,
    /// The name of the buffer.
    pub data: String,
    /// What can go wrong, and the fix.
    pub message: String,
    pub transfer: Option<(dma::Transfer, CallStack)>,
    pub access: Option<(AccessRole, CallStack)>,
}

/// The calls that have led to an instruction, innermost first, with those that were inlined.
pub struct CallStack(pub Vec<Frame>);

impl CallStack {
    fn new(addresses: &[u32], map: &AddressMap<'_>) -> Self {
        Self(addresses.iter().flat_map(|&address| map.frames_with_inlined(address)).collect())
    }

    /// The innermost place in the user's own code, or else the innermost of all.
    pub fn own_place(&self) -> &Location {
        let is_vendors = |file: &str| VENDORS_FILES.iter().any(|part| file.contains(part));
        let is_own = |frame: &&Frame| frame.is_users && !frame.location.file.as_deref().is_some_and(is_vendors);
        &self.0.iter().find(is_own).unwrap_or(&self.0[0]).location
    }

    /// Such as `at main.c:14`, or `in send` if there are no lines.
    fn whereabouts(&self) -> String {
        match self.own_place() {
            Location { file: Some(file), line: line @ Some(_), .. } => format!("at {}", place_name(Some(file), *line)),
            Location { function, .. } => format!("in `{function}`"),
        }
    }
}

/// Hazards that have one cause and one fix.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fault {
    Of(HazardKind),
    SharedLine,
}

impl Fault {
    fn of(dma::Hazard { kind, address, transfer, access, .. }: &dma::Hazard) -> Self {
        let is_beside = |address: u32| transfer.as_ref().is_some_and(|it| !it.addresses.contains(&address.into()));
        match (kind, access) {
            (HazardKind::SpeculativeFill, _) => Self::Of(HazardKind::StaleRead),
            (HazardKind::EvictionOverwrite, Some(store)) if is_beside(store.address) => Self::SharedLine,
            (HazardKind::DirtyDiscarded, Some(it)) if it.role == AccessRole::Invalidate && is_beside(*address) => {
                Self::SharedLine
            }
            _ => Self::Of(*kind),
        }
    }
}

/// Each fault of a buffer once: one that has the same line for its start or for its access as an earlier one is left out.
pub fn explain(summary: &Summary, map: &AddressMap<'_>) -> Vec<Hazard> {
    let (mut seen, mut told, mut hazards) = (HashSet::new(), HashSet::new(), Vec::new());
    for hazard in summary.hazards.iter().filter(|hazard| matters(hazard, summary, map)) {
        let (dma::Hazard { kind, address, transfer, access, .. }, fault) = (hazard, Fault::of(hazard));
        let data = map.data_name(transfer.as_ref().map_or((*address).into(), |it| it.addresses.start));
        let stacks = (transfer.as_ref().map(|it| &it.call_stack), access.as_ref().map(|it| &it.call_stack));
        if !seen.insert((fault, data.clone(), stacks)) {
            continue;
        }
        let buffer = transfer.is_some().then(|| data.clone());
        let transfer = transfer.as_ref().map(|it| (it.clone(), CallStack::new(&it.call_stack, map)));
        let access = access.as_ref().map(|it| (it.role, CallStack::new(&it.call_stack, map)));
        let key = |stack: &CallStack| (fault, buffer.clone(), stack.whereabouts());
        let keys = [transfer.as_ref().map(|(_, stack)| key(stack)), access.as_ref().map(|(_, stack)| key(stack))];
        let is_new = !keys.iter().flatten().any(|key| told.contains(key));
        told.extend(keys.into_iter().flatten());
        if is_new {
            let mut explained = Hazard { kind: *kind, data, message: String::new(), transfer, access };
            explained.message = Wording { hazard, explained: &explained, map }.message();
            hazards.push(explained);
        }
    }
    hazards
}

fn matters(hazard: &dma::Hazard, summary: &Summary, map: &AddressMap<'_>) -> bool {
    let variable = map.image.symbol_at(hazard.address.into()).map(|index| &map.image.symbols[index]);
    match (&hazard.transfer, &hazard.access) {
        (_, Some(access)) if hazard.is_unread && access.role == AccessRole::InvalidateAll => variable.is_ok(),
        // Dropping what is in a buffer, or in a dead part of a stack, does no harm. Another variable is still wanted.
        _ if hazard.is_unread => variable.is_ok_and(|variable| !summary.is_used(variable.addresses.clone())),
        // A bus master without a model may well have written what seems to be lost.
        (None, Some(access)) if access.role == AccessRole::Invalidate => summary.unmodelled.is_empty(),
        _ => true,
    }
}

/// Sentences on what had to be made up for the transfers.
pub fn assumptions(summary: &Summary) -> impl Iterator<Item = String> {
    let names = |chosen: fn(&Master) -> bool| {
        let names: Vec<_> = summary.masters.iter().filter(|it| chosen(it)).map(|it| it.name.as_str()).collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    let pace = names(|master| master.has_assumed_pace)
        .map(|names| format!("about 100,000 items a second for {names}, where the peripheral that asks has no model"));
    let data =
        names(|master| master.has_assumed_data).map(|names| format!("made-up data for what is received by {names}"));
    pace.into_iter().chain(data)
}

/// Sentences on what the check has missed.
pub fn warnings(summary: &Summary) -> impl Iterator<Item = String> {
    let unmodelled = summary
        .unmodelled
        .iter()
        .map(|name| format!("{name} was started and has no model, so its transfers aren't checked"));
    let limit = "the check of DMA has reached its limit of memory or of hazards, and has missed some";
    unmodelled.chain(summary.is_incomplete.then(|| limit.into()))
}

/// Whose functions a fix is written with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Library {
    Cmsis,
    CortexMCrate,
    Teensyduino,
}

/// Writes the message of one hazard.
struct Wording<'a> {
    hazard: &'a dma::Hazard,
    explained: &'a Hazard,
    map: &'a AddressMap<'a>,
}

/// A symbol in backticks, or a description such as `(stack)` in words.
fn in_words(name: &str) -> String {
    match name.strip_prefix('(').and_then(|name| name.strip_suffix(')')) {
        Some("stack") => "data on the stack".into(),
        Some(description) => description.replace("other memory", "data"),
        None => format!("`{name}`"),
    }
}

impl Wording<'_> {
    fn library(&self) -> Library {
        let Hazard { transfer, access, .. } = self.explained;
        let stacks = transfer.iter().map(|(_, stack)| stack).chain(access.iter().map(|(_, stack)| stack));
        let file = stacks.filter_map(|stack| stack.own_place().file.as_deref()).next();
        let has_rust_symbols = || self.map.image.symbols.iter().any(|it| it.name.starts_with("core::"));
        if file.map_or_else(has_rust_symbols, |file| file.ends_with(".rs")) {
            Library::CortexMCrate
        } else if self.map.image.label(&["_teensy_model_identifier"]).is_some() {
            Library::Teensyduino
        } else {
            Library::Cmsis
        }
    }

    fn addresses(&self) -> Range<u64> {
        self.hazard.transfer.as_ref().map_or(0..0, |transfer| transfer.addresses.clone())
    }

    /// A call that does some maintenance on the buffer.
    fn call(&self, role: AccessRole) -> String {
        let (addresses, image) = (self.addresses(), self.map.image);
        let symbol = image.symbol_at(addresses.start).ok().map(|index| &image.symbols[index]);
        let name = symbol.filter(|it| it.addresses.start == addresses.start).and_then(|it| it.name.rsplit("::").next());
        let (pointer, bytes) =
            (name.map_or("buffer".into(), |name| format!("&{name}")), addresses.end - addresses.start);
        match (self.library(), role) {
            (Library::Cmsis, AccessRole::Clean) => format!("`SCB_CleanDCache_by_Addr({pointer}, {bytes})`"),
            (Library::Cmsis, _) => format!("`SCB_InvalidateDCache_by_Addr({pointer}, {bytes})`"),
            (Library::CortexMCrate, AccessRole::Clean) => "`scb.clean_dcache_by_slice(buffer)`".into(),
            (Library::CortexMCrate, _) => "`unsafe { scb.invalidate_dcache_by_slice(buffer) }`".into(),
            (Library::Teensyduino, AccessRole::Clean) => format!("`arm_dcache_flush({pointer}, {bytes})`"),
            (Library::Teensyduino, _) => format!("`arm_dcache_delete({pointer}, {bytes})`"),
        }
    }

    fn in_library<'a>(&self, in_c: &'a str, in_rust: &'a str) -> &'a str {
        if self.library() == Library::CortexMCrate { in_rust } else { in_c }
    }

    fn whole_lines(&self) -> String {
        let how = self.in_library(
            "with `__attribute__((aligned(32)))` and a size that is a multiple of 32",
            "in a struct with `#[repr(align(32))]`",
        );
        format!("Give the buffer cache lines of its own, {how}")
    }

    /// The fix of an invalidate, which is safe only on whole lines.
    fn invalidate(&self, when: &str) -> String {
        let (addresses, call) = (self.addresses(), self.call(AccessRole::Invalidate));
        let whole = self.map.image.symbol_at(addresses.start).map(|index| &self.map.image.symbols[index].addresses);
        let is_aligned = |it: &Range<u64>| it.start.is_multiple_of(LINE_BYTES) && it.end.is_multiple_of(LINE_BYTES);
        match is_aligned(&addresses) || whole.is_ok_and(is_aligned) {
            true => format!("Call {call} {when}"),
            false => format!("{}. Then call {call} {when}", self.whole_lines()),
        }
    }

    fn message(&self) -> String {
        let (hazard, Hazard { data, transfer, access, .. }) = (self.hazard, self.explained);
        let (buffer, at) = (in_words(data), access.as_ref().map_or(String::new(), |(_, stack)| stack.whereabouts()));
        let role = access.as_ref().map(|&(role, _)| role);
        let Some((transfer, start)) = transfer else {
            return self.lost_store(&at, None);
        };
        let verb = if transfer.writes { "writes" } else { "reads" };
        let moves = format!("{} {verb} {buffer} in the transfer that starts {}", transfer.channel, start.whereabouts());
        let uncached = ". Or put the descriptors into a region that the MPU leaves uncached";
        let is_descriptor = transfer.sharing == Sharing::Descriptor;
        let after_transfer = match transfer.sharing {
            Sharing::Exclusive => "after the transfer has ended, and before the load",
            _ => "each time that new data has come, and before the load",
        };
        let neighbour =
            hazard.access.as_ref().map(|it| it.address.into()).filter(|it| !transfer.addresses.contains(it));
        let (problem, fix) = match hazard.kind {
            HazardKind::MissingClean => (
                format!("what is stored {at} may still be dirty in the cache, so DMA may get old data"),
                format!("Call {} after the last store, and before DMA gets there", self.call(AccessRole::Clean)),
            ),
            HazardKind::StaleRead => {
                (format!("the load {at} may find old data in the cache"), self.invalidate(after_transfer))
            }
            HazardKind::SpeculativeFill => (
                format!("it was invalidated too early: a speculative fill may bring old data back for the load {at}"),
                self.invalidate(after_transfer),
            ),
            HazardKind::EvictionOverwrite => match neighbour {
                Some(address) => (
                    format!(
                        "the store {at}, to {}, makes a line dirty that they share. Its write-back may replace what was received",
                        self.neighbour(address)
                    ),
                    self.whole_lines(),
                ),
                None => (
                    format!("the store {at} leaves a line of it dirty. Its write-back may replace what was received"),
                    self.invalidate("before the transfer starts, and again before the CPU next uses it"),
                ),
            },
            HazardKind::DirtyDiscarded => return self.lost_store(&at, Some(&moves)),
            HazardKind::Race => {
                let what = match role {
                    Some(AccessRole::Load) => "the load",
                    Some(AccessRole::Start) => "the transfer that starts",
                    _ => "the store",
                };
                let fix = "Wait for the transfer to end first, or use a second buffer";
                return format!("{moves}, and {what} {at} uses bytes that it has yet to move. {fix}.");
            }
            HazardKind::MissingBarrier => {
                let what = if role == Some(AccessRole::Clean) { "clean" } else { "store" };
                let barrier = self.in_library("`__DSB()`", "`cortex_m::asm::dsb()`");
                return format!("{moves}, and that start may overtake the {what} {at}. Put {barrier} between the two.");
            }
            _ => return format!("{moves}, but {}.", self.unreachable(transfer)),
        };
        format!("{moves}, but {problem}. {fix}{}.", if is_descriptor { uncached } else { "" })
    }

    /// What holds an address beside the buffer.
    fn neighbour(&self, address: u64) -> String {
        match self.map.data_name(address) {
            name if name == self.explained.data => format!("the bytes beside it at {address:#010x}"),
            name => in_words(&name),
        }
    }

    fn lost_store(&self, at: &str, moves: Option<&str>) -> String {
        let address = u64::from(self.hazard.address);
        let stored = self.hazard.lost_store.as_ref().map(|stack| CallStack::new(stack, self.map).whereabouts());
        let stored = stored.unwrap_or_default();
        let Some(moves) = moves else {
            let is_wholesale = self.hazard.access.as_ref().is_some_and(|it| it.role == AccessRole::InvalidateAll);
            let lost = format!("may drop what is stored {stored}, to {}", in_words(&self.map.data_name(address)));
            let both = self.in_library("`SCB_CleanInvalidateDCache()`", "`scb.clean_invalidate_dcache(&mut cpuid)`");
            return match is_wholesale {
                true => format!(
                    "The invalidate of the whole cache {at} {lost}, and all else that is dirty. Invalidate only the buffer, or call {both}."
                ),
                false => format!(
                    "The invalidate {at} {lost}, which no transfer writes. Invalidate only the buffer's own lines."
                ),
            };
        };
        match self.addresses().contains(&address) {
            true => format!(
                "{moves}, but the invalidate {at} may drop what is stored there {stored}, and that is read later. Call {} after the store.",
                self.call(AccessRole::Clean)
            ),
            false => format!(
                "{moves}. The invalidate {at} may also drop what is stored {stored}, to {}, since they share a line. {}.",
                self.neighbour(address),
                self.whole_lines()
            ),
        }
    }

    fn unreachable(&self, transfer: &dma::Transfer) -> String {
        let address = self.hazard.address;
        let Some(memory) = self.map.chip.memory_at(address.into()) else {
            return format!("the chip has no memory at {address:#010x}. Check the address and the length");
        };
        let name = transfer.channel.split(' ').next().unwrap_or_default();
        let barred = self.map.chip.peripherals.peripherals.get(name).map_or(&[][..], |it| &it.dma.out_of_reach);
        let is_reached =
            |address: u64| !barred.iter().any(|&[first, last]| (first.into()..=last.into()).contains(&address));
        let is_ram = |it: &Memory| !it.is_read_only && it.kind != MemoryKind::Device && it.address != 0;
        let mut others = self.map.chip.memory.iter().filter(|it| is_ram(it) && is_reached(it.address));
        let attribute = self.in_library("`__attribute__((section(\"…\")))`", "`#[unsafe(link_section = \"…\")]`");
        let fix = others
            .next()
            .map(|it| format!(". Make it a static in {}, with {attribute} and the linker script", it.name));
        format!("it can't reach {} at {address:#010x}{}", memory.name, fix.unwrap_or_default())
    }
}
