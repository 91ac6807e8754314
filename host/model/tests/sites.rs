//! Counts by site, against a search through a list of the live blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tilewright_model::stream::{
    Address, Block, Catalogue, Contents, Counting, Data, DataId, DataKind, Event, Instruction, Location, LocationId,
    Owner, Reference, Symbols,
};
use tilewright_model::{Error, Pipeline, Simulation, Study};

const UNKNOWN: DataId = DataId::new(0);
const TABLE: DataId = DataId::new(1);
const TABLE_ADDRESSES: Range<u64> = 0x100..0x900;
/// The heap starts in the table's page, and crosses into two more.
const HEAP: Range<u64> = 0x1000..0x28000;

/// A program with one static variable.
struct OneTable;

impl Symbols for OneTable {
    fn owner(&mut self, address: u64) -> Owner {
        match address {
            ..0x100 => Owner { data: UNKNOWN, addresses: 0..0x100, contents: Contents::Unknown },
            0x100..0x900 => Owner { data: TABLE, addresses: TABLE_ADDRESSES, contents: Contents::Array },
            _ => Owner { data: UNKNOWN, addresses: 0x900..u64::MAX, contents: Contents::Unknown },
        }
    }
}

fn pipeline() -> Pipeline {
    Simulation::new(&["size=1K,ways=2,line=64".parse().unwrap()]).unwrap().with(Study::Sites).pipeline().unwrap()
}

fn catalogue() -> Catalogue {
    Catalogue {
        locations: vec![Location::default(); 3],
        data: vec![Data { name: "x".into(), kind: DataKind::Heap, file: None, line: None, bytes: 0 }; 6],
    }
}

#[derive(Clone, Debug)]
enum Step {
    /// One of three lines reads near a block that has been allocated at some time, or else at `offset`.
    Read {
        line: u32,
        block: usize,
        offset: u64,
    },
    Allocate {
        start: u64,
        bytes: u64,
        data: usize,
    },
    Free {
        block: usize,
    },
    EndProcess,
    Count(Counting),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let sizes = select(&[16_u64, 48, 1024, 4080, 4096, 20_000][..]);
    let step = prop_oneof![
        200 => (0..3_u32, 0..12_usize, prop_oneof![0..64_u64, 0..5000_u64])
            .prop_map(|(line, block, offset)| Step::Read { line, block, offset }),
        20 => (HEAP, sizes, 2..6_usize).prop_map(|(start, bytes, data)| Step::Allocate { start: start & !15, bytes, data }),
        10 => (0..12_usize).prop_map(|block| Step::Free { block }),
        1 => Just(Step::EndProcess),
        2 => select(&[Counting::On, Counting::Off][..]).prop_map(Step::Count),
    ];
    prop::collection::vec(step, 0..1500)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_access_counts_for_the_data_that_held_its_address_at_the_time(steps in steps()) {
        let (mut pipeline, mut symbols) = (pipeline(), OneTable);
        let accessors = [0, 1, 2].map(|line| pipeline.define_accessor(Reference::Load, 1, LocationId(line)));
        let mut stream = pipeline.stream(&mut symbols);
        let (mut live, mut starts) = (Vec::<(Range<u64>, DataId)>::new(), Vec::new());
        let (mut expected, mut counting) = (BTreeMap::new(), Counting::On);
        for step in steps {
            match step {
                Step::Read { line, block, offset } => {
                    let address = starts.iter().rev().nth(block).map_or(offset, |start| start + offset - 16);
                    stream.access(accessors[line as usize], address);
                    let mut owners = live.iter().cloned().chain([(TABLE_ADDRESSES, TABLE)]);
                    let data = owners.find(|(range, _)| range.contains(&address)).map_or(UNKNOWN, |(_, data)| data);
                    expected.entry((LocationId(line), data)).or_insert([0; 2])[usize::from(counting == Counting::Off)] += 1;
                }
                Step::Allocate { start, bytes, data } => {
                    if live.iter().all(|(range, _)| range.end <= start || start + bytes <= range.start) {
                        stream.event(Event::Allocate { addresses: start..start + bytes, data: DataId::new(data) }).unwrap();
                        live.push((start..start + bytes, DataId::new(data)));
                        starts.push(start);
                    }
                }
                Step::Free { block } if block < live.len() => stream.event(Event::Free(live.remove(block).0)).unwrap(),
                Step::Free { .. } => {}
                Step::EndProcess => {
                    stream.event(Event::Unmap(0..1 << 48)).unwrap();
                    live.clear();
                }
                Step::Count(new) => {
                    stream.event(Event::Counting(new)).unwrap();
                    counting = new;
                }
            }
        }
        let analysis = pipeline.finish(&mut symbols, catalogue()).unwrap();
        let sites = analysis.sites.iter().map(|it| ((it.location, it.data), [it.counts.accesses, it.uncounted_accesses]));
        prop_assert_eq!(analysis.levels[0].counts.accesses, expected.values().map(|counts| counts[0]).sum::<u64>());
        prop_assert_eq!(sites.collect::<BTreeMap<_, _>>(), expected);
    }
}

#[test]
fn a_block_counts_its_instructions_and_makes_its_accesses_at_each_run() {
    let (mut pipeline, mut symbols, mut block) = (pipeline(), OneTable, Block::default());
    let store = pipeline.define_accessor(Reference::Store, 4, LocationId(1));
    block.instructions =
        [(0, 0), (2, 1), (4, 1)].map(|(address, line)| Instruction { address, location: LocationId(line) }).into();
    block.fetched.push(0..8);
    block.accesses = vec![(store, Address::Supplied { index: 0, displacement: -4 })];
    let mut stream = pipeline.stream(&mut symbols);
    let block = stream.define_block(&block);
    // The stores fill the table's first two lines.
    (1..=32).for_each(|word| stream.run(block, &[0x100 + 4 * word]).unwrap());

    let sites = pipeline.finish(&mut symbols, catalogue()).unwrap().sites;
    let counts = sites
        .iter()
        .map(|it| (it.location.0, it.data, it.counts.instructions, it.counts.accesses, it.counts.misses[0]));
    assert_eq!(counts.collect::<Vec<_>>(), [(0, UNKNOWN, 32, 0, 1), (1, UNKNOWN, 64, 0, 0), (1, TABLE, 0, 32, 2)]);
    assert_eq!(sites[0].counts.instruction_misses, 1);
}

#[test]
fn after_an_unrecorded_stretch_the_last_level_holds_a_program_that_fits_it() {
    let misses = |resident_bytes, lines: u64| {
        let levels = ["size=1K,ways=2,line=64", "size=64K,ways=8,line=64"].map(|level| level.parse().unwrap());
        let (mut pipeline, mut symbols) = (Simulation::new(&levels).unwrap().pipeline().unwrap(), OneTable);
        let load = pipeline.define_accessor(Reference::Load, 1, LocationId(0));
        let mut stream = pipeline.stream(&mut symbols);
        (0..10).for_each(|line| stream.access(load, 64 * line));
        stream.event(Event::Unrecorded { resident_bytes }).unwrap();
        (10..lines).for_each(|line| stream.access(load, 64 * line));
        let levels = pipeline.finish(&mut symbols, catalogue()).unwrap().levels;
        [levels[0].counts.misses, levels[1].counts.misses]
    };
    assert_eq!(misses(64 << 10, 1000), [1000, 10]);
    assert_eq!(misses(65 << 10, 1000), [1000, 1000]);
    // A full set is known, so the 76 lines that it has no room for do miss.
    assert_eq!(misses(64 << 10, 1100), [1100, 86]);
}

#[test]
fn a_malformed_stream_is_an_error() {
    let (mut pipeline, mut symbols, mut block) = (pipeline(), OneTable, Block::default());
    let accessor = pipeline.define_accessor(Reference::Load, 4, LocationId(7));
    block.accesses.push((accessor, Address::Supplied { index: 1, displacement: 0 }));
    let mut stream = pipeline.stream(&mut symbols);
    let block = stream.define_block(&block);
    assert_eq!(stream.run(block, &[0]), Err(Error::Stream("a block lacks an address")));
    assert!(matches!(stream.event(Event::Core(1)), Err(Error::Machine(_))));
    stream.access(accessor, 0);
    assert!(pipeline.finish(&mut symbols, catalogue()).unwrap_err().to_string().contains("catalogue"));
}
