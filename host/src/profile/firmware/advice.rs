//! Says how to make each move: with an attribute, and with a piece of linker script and start-up code where needed.

use super::image::Image;
use super::layout::Item;
use super::placement::Move;
use crate::files::linker_script::Region;
use crate::machine::chip::{Chip, Content};

/// The moves, and what they all need.
#[derive(Default)]
pub struct Advice {
    pub recipes: Vec<Recipe>,
    /// What to add to the linker script. It may be empty, and so may `start_up`.
    pub linker_script: String,
    /// What must run before anything that was moved is used.
    pub start_up: String,
}

pub struct Recipe {
    pub change: Move,
    /// The input section to put it in, and the attribute that does so. The stack has neither.
    pub section: Option<String>,
    pub attribute: Option<String>,
}

/// An output section that the linker script must gain.
#[derive(PartialEq)]
struct NewSection {
    name: String,
    /// The name of its region in the linker script.
    region: String,
    is_zeroed: bool,
    is_for_rust: bool,
}

impl Advice {
    pub(super) fn new(moves: Vec<Move>, image: &Image, chip: &Chip, regions: &[Region]) -> Self {
        let (mut advice, mut sections) = (Self::default(), Vec::new());
        let region_at = |address: u64| {
            let in_script =
                regions.iter().find(|region| region.addresses.contains(&address)).map(|region| &region.name);
            in_script.or(chip.memory_at(address).map(|memory| &memory.name)).cloned().unwrap_or_default()
        };
        let data_memory = image.sections.iter().find(|it| it.name == ".data").map(|it| it.addresses.start);
        let data_memory =
            data_memory.or(image.label(&["__sdata", "_sdata", "__data_start__"])).and_then(|it| chip.memory_at(it));
        let is_rust =
            image.symbols.iter().any(|symbol| symbol.raw_name.starts_with("_R") || symbol.raw_name.contains("17h"));
        for change in moves {
            let Item::Symbol(index) = change.item else {
                let top = if image.label(&["_stack_start"]).is_some() { "_stack_start" } else { "_estack" };
                let region = region_at(change.new_address);
                advice.linker_script += &format!(
                    "/* This replaces the top of the stack, whatever your script calls that. */\n\
                     {top} = ORIGIN({region}) + LENGTH({region});\n"
                );
                // cortex-m-rt checks that the stack's end lies below its start.
                advice
                    .linker_script
                    .extend(image.label(&["_stack_end"]).map(|_| format!("_stack_end = ORIGIN({region});\n")));
                advice.recipes.push(Recipe { change, section: None, attribute: None });
                continue;
            };
            let is_zeroed = image.section_at(change.address).is_some_and(|section| section.is_zeroed);
            let plain = |name: &str| name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            // The start-up code already fills the memory that holds `.data`, so what goes there needs nothing else.
            let output = if data_memory.is_some_and(|memory| memory.name == change.to) {
                if is_zeroed { ".bss" } else { ".data" }.to_owned()
            } else {
                let kind = if is_zeroed {
                    "bss"
                } else if change.content == Content::Code {
                    "text"
                } else {
                    "data"
                };
                let name = format!("{}_{kind}", plain(&change.to).to_lowercase());
                let section = NewSection {
                    name,
                    region: region_at(change.new_address),
                    is_zeroed,
                    is_for_rust: is_rust && image.is_arm,
                };
                let output = format!(".{}", section.name);
                sections.extend((!sections.contains(&section)).then_some(section));
                output
            };
            let section = format!("{output}.{}", plain(&image.symbols[index].name));
            let attribute = match (is_rust, change.content) {
                (true, Content::Code) => format!("#[unsafe(link_section = \"{section}\")] #[inline(never)]"),
                (true, Content::Data) => format!("#[unsafe(link_section = \"{section}\")]"),
                (false, Content::Code) => format!("__attribute__((section(\"{section}\"), noinline))"),
                (false, Content::Data) => format!("__attribute__((section(\"{section}\")))"),
            };
            advice.recipes.push(Recipe { change, section: Some(section), attribute: Some(attribute) });
        }
        if !sections.is_empty() {
            let flash =
                region_at(image.segments.iter().max_by_key(|it| it.bytes.len()).map_or(0, |it| it.load_address));
            // The symbols that cortex-m-rt defines after `.data` and `.bss` would take in a section that followed those.
            let insertion = if image.label(&["__euninit"]).is_some() { " INSERT AFTER .uninit;" } else { "" };
            let commands: String = sections.iter().map(|section| section.command(&flash)).collect();
            advice.linker_script += &format!("SECTIONS {{\n{commands}}}{insertion}\n");
            advice.start_up = sections.iter().map(NewSection::start_up).collect();
        }
        advice
    }
}

impl NewSection {
    fn command(&self, flash: &str) -> String {
        let Self { name, region, .. } = self;
        let body =
            format!("ALIGN(8) {{ __{name}_start = .; *(.{name}.*) . = ALIGN(4); __{name}_end = .; }} > {region}");
        match self.is_zeroed {
            true => format!("  .{name} (NOLOAD) : {body}\n"),
            false => format!("  .{name} : {body} AT > {flash}\n  __{name}_load = LOADADDR(.{name});\n"),
        }
    }

    fn start_up(&self) -> String {
        let [start, end, load] = ["start", "end", "load"].map(|part| format!("__{}_{part}", self.name));
        match (self.is_for_rust, self.is_zeroed) {
            (false, true) => format!(
                "extern uint32_t {start}[], {end}[];\nfor (volatile uint32_t *to = {start}; to < {end};) *to++ = 0;\n"
            ),
            (false, false) => format!(
                "extern uint32_t {start}[], {end}[], {load}[];\n\
                 for (volatile uint32_t *to = {start}, *from = {load}; to < {end};) *to++ = *from++;\n"
            ),
            // In Rust it is undefined to write to a static through another symbol, so assembly does the work.
            (true, is_zeroed) => {
                let (source, next) = match is_zeroed {
                    true => ("movs r3, #0".into(), ""),
                    false => (format!("ldr r2, ={load}"), "ldm r2!, {{r3}}; "),
                };
                format!(
                    "unsafe {{ core::arch::asm!(\n    \
                         \"ldr r0, ={start}; ldr r1, ={end}; {source}\",\n    \
                         \"2: cmp r0, r1; beq 3f; {next}stm r0!, {{{{r3}}}}; b 2b; 3: dsb; isb\",\n    \
                         out(\"r0\") _, out(\"r1\") _, out(\"r2\") _, out(\"r3\") _,\n\
                     ) }};\n"
                )
            }
        }
    }
}
