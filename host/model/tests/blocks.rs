//! Blocks, most of whose accesses stop at a filter, against the same accesses made one by one. Then compiled
//! blocks against those that aren't.
//!
//! Single accesses go through the batches, which `machine/random.rs` checks against a naive simulator.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tilewright_core::cache::{Caching, Maintenance, MemoryRegion, Scope};
use tilewright_model::machine::{Level, Machine};
use tilewright_model::stream::{
    Address, Block, BlockId, CacheOperation, Catalogue, Contents, Counting, Data, DataId, DataKind, Event, Exit,
    Function, Instruction, Location, LocationId, Owner, Recorded, Reference, Symbols,
};
use tilewright_model::{Analysis, Simulation, SiteCounts, Stream, Study};

const BLOCKS: usize = 12;
const DATA: usize = 8;
const CODE: u64 = 0x40_0000;
/// Variables of 4 bytes start here.
const VARIABLES: u64 = 0x50_0000;
/// The heap has slots of this many bytes, each of which may hold a block. No block's accesses reach from one into the next.
const SLOT: u64 = 8192 + 256;
const SLOTS: u64 = 24;
const STACK: u64 = 0x70_0000;

struct Variables;

impl Symbols for Variables {
    fn owner(&mut self, address: u64) -> Owner {
        let (space, own) = (address >> 48 << 48, address << 16 >> 16);
        let (data, addresses, contents) = match own {
            ..CODE => (0, 0..CODE, Contents::Unknown),
            CODE..VARIABLES => (1, CODE..VARIABLES, Contents::Array),
            _ => (2 + own as usize / 4 % 3, own / 4 * 4..own / 4 * 4 + 4, Contents::Array),
        };
        Owner { data: DataId::new(data), addresses: space + addresses.start..space + addresses.end, contents }
    }
}

fn machines() -> impl Strategy<Value = Machine> {
    let first = prop::sample::select(vec![
        "size=8K,ways=2",
        "size=16K,ways=4,prefetch=stride",
        "size=4K,ways=1,prefetch=tagged",
        "size=16K,ways=2,prefetch=miss",
        "size=16K,ways=4,policy=plru",
        "size=12K,ways=3,policy=random",
        "size=24K,ways=2",
        // No filter serves these two.
        "size=1K,ways=2",
        "size=8K,ways=2,write=through",
    ]);
    let second =
        prop::sample::select(vec!["line=64", "line=64,shared=no,prefetch=stride", "line=128", "line=64,shared=no"]);
    let tlb = prop::sample::select(vec![None, Some("entries=8,ways=2,page=4K"), Some("entries=4,page=256")]);
    (first, second, tlb, 1..4_usize, prop::sample::select(vec![0, 0, 300])).prop_map(
        |(first, second, tlb, cores, warm_up)| {
            let levels =
                [format!("{first},line=64"), format!("size=32K,ways=4,{second}"), "size=64K,ways=8,line=128".into()];
            let mut machine = Machine::new(levels.map(|level| level.parse::<Level>().unwrap()));
            machine.instruction_cache = Some("size=8K,ways=2,line=64".parse().unwrap());
            (machine.tlbs, machine.cores, machine.warm_up) =
                (tlb.iter().map(|it| it.parse().unwrap()).collect(), cores, warm_up);
            machine.with_typical_costs()
        },
    )
}

/// The heap's slots lie in memories of every kind, and the code in any one kind.
fn microcontrollers() -> impl Strategy<Value = Machine> {
    let kinds =
        [(Caching::WriteBack, 20), (Caching::WriteThrough, 9), (Caching::TightlyCoupled, 0), (Caching::Uncached, 3)];
    let data = prop::sample::select(vec![
        "size=4K,ways=4,line=32,policy=random",
        "size=2K,ways=2,line=8,write=through,miss=around",
        "size=2K,ways=2,line=8",
        "size=768,ways=4,line=16",
    ]);
    (data, any::<bool>(), prop::sample::select(kinds.to_vec())).prop_map(move |(data, has_instruction_cache, code)| {
        let mut machine = Machine::new([data.parse::<Level>().unwrap()]);
        machine.instruction_cache = has_instruction_cache.then(|| "size=2K,ways=2,line=32".parse().unwrap());
        let heap = (0..SLOTS - 1).map(|slot| (SLOT * slot, SLOT, kinds[slot.saturating_sub(1) as usize % 4]));
        let region = |(address, bytes, (caching, cycles))| {
            MemoryRegion::new(format!("{address}"), address, bytes, caching, cycles)
        };
        machine.memory = heap.chain([(CODE, 0x20_0000, code)]).map(region).collect();
        machine
    })
}

/// The first two values point into the heap, and the third at a variable.
fn accesses() -> impl Strategy<Value = Vec<(Reference, u32, Address)>> {
    let reference = || prop::sample::select(vec![Reference::Load, Reference::Load, Reference::Store]);
    let bytes = prop::sample::select(vec![1, 4, 8, 8, 8, 32, 100]);
    let access = prop_oneof![
        8 => (reference(), bytes, (0..2_u16, -24..40).prop_map(|(index, displacement)| Address::Supplied { index, displacement })),
        1 => (reference(), Just(4), Just(Address::Supplied { index: 2, displacement: 0 })),
        2 => (reference(), Just(4), (0..40_u64).prop_map(|number| Address::Fixed(VARIABLES + 4 * number))),
    ];
    prop::collection::vec(access, 0..7)
}

#[derive(Clone, Debug)]
enum Step {
    Run(usize, [u64; 3]),
    /// An instruction such as `rep stos` writes these bytes.
    Fill(u64, u32),
    /// The same, as a source without blocks would say it.
    Single(u64),
    Event(Event),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    // The first 256 bytes of a slot belong to a small block and the rest to a large one, if they are allocated.
    let offset = || prop_oneof![3 => 24..100_u64, 2 => 280..400_u64, 1 => 280..8000_u64];
    let pointer = || (prop_oneof![0..2_u64, 0..SLOTS], offset()).prop_map(|(slot, offset)| SLOT * slot + offset);
    let variable = (0..40_u64).prop_map(|number| VARIABLES + 4 * number);
    let block = || {
        (0..SLOTS, any::<bool>()).prop_map(|(slot, is_small)| match is_small {
            true => SLOT * slot..SLOT * slot + 256,
            false => SLOT * slot + 256..SLOT * (slot + 1),
        })
    };
    let flush = |address| {
        Event::Maintain(CacheOperation::Data(Maintenance::CleanInvalidate, Scope::Range { address, bytes: 1 }))
    };
    let event = prop_oneof![
        6 => (0..3_usize).prop_map(Event::Core),
        1 => prop::sample::select(vec![0, 0, 1]).prop_map(Event::AddressSpace),
        4 => (block(), 5..DATA).prop_map(|(addresses, data)| Event::Allocate { addresses, data: DataId::new(data) }),
        2 => block().prop_map(Event::Free),
        1 => block().prop_map(Event::Unmap),
        1 => pointer().prop_map(flush),
        1 => prop::sample::select(vec![Counting::On, Counting::On, Counting::Off]).prop_map(Event::Counting),
    ];
    let step = prop_oneof![
        300 => (0..BLOCKS, pointer(), pointer(), variable).prop_map(|(block, first, second, third)| Step::Run(block, [first, second, third])),
        5 => (pointer(), 1..100_u32).prop_map(|(address, bytes)| Step::Fill(address, bytes)),
        1 => pointer().prop_map(Step::Single),
        30 => event.prop_map(Step::Event),
    ];
    prop::collection::vec(step, 0..2000)
}

/// How a run is given to the model.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Single,
    Blocks,
    Recorded,
}

/// The block's function, and how it ends. The fourth value is the stack pointer.
fn flow(number: u32) -> (Option<Function>, Exit) {
    let stack_pointer = Address::Supplied { index: 3, displacement: -8 };
    let exits = [Exit::Stay, Exit::Call { stack_pointer }, Exit::Jump, Exit::Return { stack_pointer }];
    let function = Function { location: LocationId(number / 3), starts_here: number.is_multiple_of(3) };
    ((number != 4).then_some(function), if number == 10 { Exit::Forward } else { exits[number as usize % 4] })
}

/// Runs executions of five words each. The stream must stop at each of block 2, and after each return from near the stack's top.
fn run_recorded(stream: &mut Stream<'_>, words: &mut Vec<u64>, numbering: u64) {
    let end = words.len();
    words.resize(end + 50, 0);
    let block = |number: usize| BlockId(((number + numbering as usize) % BLOCKS) as u32);
    let block_at = |position: usize| block((words[position] >> Recorded::COUNT_BITS) as usize);
    let is_awaited = |position: usize| block_at(position).0 % 4 == 3 && words[position + 4] - 8 >= STACK - 16;
    let (next_block, stop_at_return, returned) = (None, STACK - 16, None);
    let mut recorded = Recorded { words, next: 0, end, numbering, next_block, stop_at_return, returned };
    let mut stops = Vec::new();
    while recorded.next < end {
        stream.run_recorded(&mut recorded, &|number| Some(block(number)).filter(|block| block.0 != 2)).unwrap();
        if let Some(position) = recorded.returned.take() {
            assert_eq!(recorded.next, position + 5);
            stops.push(position);
        } else if recorded.next < end {
            recorded.next_block = Some(block_at(recorded.next));
            stops.push(recorded.next);
        }
    }
    assert!((0..end).step_by(5).filter(|&it| block_at(it).0 == 2 || is_awaited(it)).eq(stops));
    words.clear();
}

fn simulate(
    machine: &Machine,
    study: Study,
    program: &[Vec<(Reference, u32, Address)>],
    steps: &[Step],
    form: Form,
    has_focus: bool,
) -> Analysis {
    let (mut pipeline, mut symbols) =
        (Simulation::on(machine.clone()).unwrap().with(study).pipeline().unwrap(), Variables);
    if has_focus {
        pipeline.count_only_in_focus();
    }
    let fill = pipeline.define_accessor(Reference::Store, 1, LocationId(0));
    let mut blocks = Vec::new();
    for (number, accesses) in (0..).zip(program) {
        let (mut block, location) = (Block::default(), LocationId(number));
        let address = CODE + 2048 * u64::from(number) + 20 * u64::from(number % 3);
        block.instructions.push(Instruction { address, location });
        block.fetched = vec![address..address + 50, CODE + 0x8000..CODE + 0x8004, address + 4..address + 8];
        ((block.function, block.exit), block.is_in_focus) = (flow(number), number < 3);
        let mut define = |reference, bytes| pipeline.define_accessor(reference, bytes, location);
        block.accesses =
            accesses.iter().map(|&(reference, bytes, address)| (define(reference, bytes), address)).collect();
        let fetch = define(Reference::Fetch, 1);
        blocks.push((pipeline.stream(&mut symbols).define_block(&block), block, fetch));
    }
    let (mut stream, mut space) = (pipeline.stream(&mut symbols), 0);
    let (uses_blocks, mut words, mut stack_pointer) = (form != Form::Single, Vec::new(), STACK);
    for step in steps.iter().cloned() {
        // Each address space numbers the blocks in its own way.
        let numbering = space >> 48;
        if !matches!(step, Step::Run(..)) {
            run_recorded(&mut stream, &mut words, numbering);
        }
        match step {
            Step::Run(number, [first, second, third]) if uses_blocks => {
                stack_pointer -= if number % 4 == 1 { 16 } else { 0 };
                let values = [first, second, third, stack_pointer];
                // Now and then a return skips a call.
                stack_pointer += if number % 4 == 3 { 16 << u64::from(first % 16 == 0) } else { 0 };
                stack_pointer = stack_pointer.min(STACK);
                if form == Form::Recorded {
                    let own_number = (number + BLOCKS - numbering as usize) % BLOCKS;
                    words.push((own_number as u64) << Recorded::COUNT_BITS | 4);
                    words.extend(values);
                } else {
                    stream.run(blocks[number].0, &values).unwrap();
                }
            }
            Step::Run(number, values) => {
                let (_, block, fetch) = &blocks[number];
                block
                    .fetched
                    .iter()
                    .for_each(|it| stream.access_range(*fetch, space + it.start, (it.end - it.start) as u32));
                for &(accessor, address) in &block.accesses {
                    let own = match address {
                        Address::Fixed(address) => address,
                        Address::Supplied { index, displacement } => {
                            values[usize::from(index)].wrapping_add_signed(displacement.into())
                        }
                    };
                    stream.access(accessor, space + own);
                }
            }
            Step::Fill(address, bytes) if uses_blocks => stream.add_to_block(fill, address, bytes),
            Step::Fill(address, bytes) => stream.access_range(fill, space + address, bytes),
            Step::Single(address) => stream.access(fill, space + address),
            Step::Event(Event::Core(core)) => stream.event(Event::Core(core % machine.cores)).unwrap(),
            Step::Event(event) => {
                space = if let Event::AddressSpace(number) = event { u64::from(number) << 48 } else { space };
                stream.event(event).unwrap();
            }
        }
    }
    run_recorded(&mut stream, &mut words, space >> 48);
    let data = Data { name: "x".into(), kind: DataKind::Other, file: None, line: None, bytes: 0 };
    let catalogue = Catalogue { locations: vec![Location::default(); BLOCKS], data: vec![data; DATA] };
    pipeline.finish(&mut symbols, catalogue).unwrap()
}

fn by_site(analysis: &Analysis) -> BTreeMap<(LocationId, DataId), SiteCounts> {
    let mut sites = BTreeMap::new();
    for site in &analysis.sites {
        let mut counts = site.counts;
        counts.instructions = 0;
        sites.extend((counts != SiteCounts::default()).then_some(((site.location, site.data), counts)));
    }
    sites
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(5), failure_persistence: None, max_shrink_iters: 3000, ..ProptestConfig::default() })]

    #[test]
    fn blocks_count_as_their_single_accesses_do(
        machine in prop_oneof![2 => machines(), 1 => microcontrollers()],
        study in prop::sample::select(vec![Study::Sites, Study::Findings]),
        program in prop::collection::vec(accesses(), BLOCKS),
        mut steps in steps(),
        flushes in any::<bool>(),
    ) {
        steps.retain(|step| flushes || !matches!(step, Step::Event(Event::Maintain(_))));
        let [blocks, single] = [Form::Blocks, Form::Single].map(|form| simulate(&machine, study, &program, &steps, form, false));
        prop_assert_eq!((&blocks.levels, &blocks.instruction_cache), (&single.levels, &single.instruction_cache));
        prop_assert_eq!((&blocks.tlbs, blocks.sharing), (&single.tlbs, single.sharing));
        prop_assert_eq!(blocks.estimated_stall_cycles, single.estimated_stall_cycles);
        let traffic = |analysis: &Analysis| analysis.memory.iter().map(|it| (it.reads, it.writes)).collect::<Vec<_>>();
        prop_assert_eq!(traffic(&blocks), traffic(&single));
        prop_assert!(blocks.memory.iter().zip(&single.memory).take(SLOTS as usize - 1).all(|(a, b)| a.accesses == b.accesses));
        // A flush counts for the last access that has reached the simulator, which a filter changes.
        prop_assert!(flushes || by_site(&blocks) == by_site(&single), "{:#?}", [&blocks, &single].map(by_site));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(6), failure_persistence: None, max_shrink_iters: 300, ..ProptestConfig::default() })]

    #[test]
    fn recorded_blocks_count_as_they_do_one_by_one(
        machine in machines(),
        study in prop::sample::select(vec![Study::Sites, Study::Findings]),
        program in prop::collection::vec(accesses(), BLOCKS),
        steps in steps(),
        has_focus in prop::bool::weighted(0.3),
        has_singles in prop::bool::weighted(0.3),
    ) {
        let kept = steps.iter().filter(|step| has_singles || !matches!(step, Step::Single(_)));
        // A block is compiled when it has run often.
        let steps: Vec<Step> = kept.cycle().take(6000).cloned().collect();
        let [recorded, blocks] =
            [Form::Recorded, Form::Blocks].map(|form| simulate(&machine, study, &program, &steps, form, has_focus));
        prop_assert_eq!((&recorded.levels, &recorded.instruction_cache), (&blocks.levels, &blocks.instruction_cache));
        prop_assert_eq!((&recorded.tlbs, recorded.sharing), (&blocks.tlbs, blocks.sharing));
        // The filter credits a step's uncounted accesses to its last data, and a recording starts to use the filter a little
        // later after a warm-up.
        prop_assert!(machine.warm_up > 0 || recorded.sites == blocks.sites);
        prop_assert_eq!(by_site(&recorded), by_site(&blocks));
        // An access outside any block has no context.
        if !has_singles {
            prop_assert_eq!(&recorded.contexts, &blocks.contexts);
        }
    }
}
