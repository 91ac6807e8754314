//! Random machines and random traces, on the simulator and on the naive model.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tilewright::analysis::{Analysis, LevelAnalysis, Simulation, Study};
use tilewright::machine::{Level, Machine};
use tilewright::trace::{Kind, Record};
use tilewright_core::cache::{Caching, MemoryRegion};

use crate::naive::{Counts, Description, ICACHE, LevelCounts, Model, Policy, Region, Spec, TlbSpec};

#[derive(Clone, Copy, Debug)]
enum Step {
    Access(char, u64, u64),
    Maintain { cleans: bool, range: Option<(u64, u64)> },
    Core(usize),
}

prop_compose! {
    fn specs()(
        sets in select(&[1_u64, 2, 3, 4, 8][..]),
        ways in select(&[1_usize, 2, 2, 3, 4, 8, 12, 16, 20, 32][..]),
        line in select(&[4_u64, 16, 16, 16, 16, 32][..]),
        policy in select(&[Policy::Lru, Policy::Lru, Policy::Fifo, Policy::Plru, Policy::Random][..]),
        write in select(&["back", "back", "back", "back", "through"][..]),
        miss in select(&["allocate", "allocate", "allocate", "fetch", "around"][..]),
        prefetch in select(&["none", "none", "none", "miss", "tagged", "stride"][..]),
        inclusion in select(&["none", "inclusive", "exclusive"][..]),
        latency in 0_u64..20,
    ) -> Spec {
        let policy = if policy == Policy::Plru && !ways.is_power_of_two() { Policy::Lru } else { policy };
        Spec { sets, ways, line, policy, write, miss, prefetch, inclusion, shared: false, latency }
    }
}

/// A chain of independent write-back levels, which the simulator runs in batches when no study needs the hits.
fn plain_chains() -> impl Strategy<Value = Description> {
    descriptions().prop_map(|Description { mut levels, .. }| {
        levels.sort_by_key(|level| level.line);
        for level in &mut levels {
            let miss = if level.miss == "around" { "allocate" } else { level.miss };
            let line = level.line.max(8);
            *level = Spec { line, miss, write: "back", inclusion: "none", shared: false, ..*level };
        }
        Description { levels, icache: None, tlbs: vec![], cores: 1, regions: vec![], memory_latency: 100, warm_up: 0 }
    })
}

prop_compose! {
    fn descriptions()(
        mut levels in prop::collection::vec(specs(), 1..=4),
        icache in prop::option::weighted(0.3, specs()),
        private_levels in 0_usize..5,
        cores in select(&[1_usize, 1, 2, 3][..]),
        tlbs in prop::collection::vec((1_u64..4, select(&[1_usize, 2, 18][..]), select(&[64_u64, 128][..])), 0..3),
        kinds in prop::option::weighted(0.3, Just(["cached", "write-through", "uncached", "tcm"]).prop_shuffle()),
        warm_up in select(&[0_u64, 0, 0, 1, 40, 1000][..]),
    ) -> Description {
        let icache = icache.filter(|_| private_levels > 0).map(|spec| Spec { inclusion: "none", ..spec });
        levels.iter_mut().skip(private_levels).for_each(|level| level.shared = true);
        levels[0].inclusion = "none";
        let tlbs = tlbs.into_iter().map(|(sets, ways, page)| TlbSpec { sets, ways, page, penalty: ways as u64 }).collect();
        let region = |(index, kind)| Region { start: 192 * index, end: 192 * index + 160, kind, miss: 30 + index, write: index };
        let regions = (0..).zip(kinds.into_iter().flatten()).map(region).collect();
        let mut description = Description { levels, icache, tlbs, cores, regions, memory_latency: 100, warm_up };
        // A combination that is refused loses its inclusion, from the last level up, until it is accepted.
        for depth in (0..description.levels.len()).rev() {
            if machine(&description).check().is_err() {
                description.levels[depth].inclusion = "none";
            }
        }
        description
    }
}

/// Single steps, and runs at a constant stride for the prefetchers to find.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    let kind = || select(&['r', 'r', 'w', 'w', 'i'][..]);
    let address = || prop_oneof![0_u64..96, 0_u64..1024, (0_u64..256).prop_map(|line| 16 * line)];
    let bytes = || select(&[1_u64, 4, 4, 8, 16, 32, 50][..]);
    let range = prop::option::of((address(), 1_u64..600));
    let stream = |(kind, start, stride): (char, u64, i64)| {
        (0..7)
            .filter_map(|step| start.checked_add_signed(16 * stride * step))
            .map(|at| Step::Access(kind, at, 4))
            .collect()
    };
    let group = prop_oneof![
        30 => (kind(), address(), bytes()).prop_map(|(kind, address, bytes)| vec![Step::Access(kind, address, bytes)]),
        3 => (kind(), address(), -4_i64..5).prop_map(stream),
        1 => (any::<bool>(), range).prop_map(|(cleans, range)| vec![Step::Maintain { cleans, range }]),
        8 => (0_usize..3).prop_map(|core| vec![Step::Core(core)]),
    ];
    prop::collection::vec(group, 1..250).prop_map(|groups| groups.concat())
}

fn machine(description: &Description) -> Machine {
    let level = |&Spec { sets, ways, line, policy, write, miss, prefetch, inclusion, shared, latency }: &Spec| {
        let (size, shared) = (sets * ways as u64 * line, if shared { "yes" } else { "no" });
        let keys = format!(
            "size={size},ways={ways},line={line},policy={policy:?},write={write},miss={miss},prefetch={prefetch},\
             inclusion={inclusion},shared={shared},latency={latency}"
        );
        keys.parse::<Level>().unwrap()
    };
    let mut machine = Machine::new(description.levels.iter().map(level));
    machine.instruction_cache = description.icache.as_ref().map(level);
    for &TlbSpec { sets, ways, page, penalty } in &description.tlbs {
        let entries = sets * ways as u64;
        machine.tlbs.push(format!("entries={entries},ways={ways},page={page},penalty={penalty}").parse().unwrap());
    }
    for &Region { start, end, kind, miss, write } in &description.regions {
        let kinds = [Caching::WriteBack, Caching::WriteThrough, Caching::Uncached, Caching::TightlyCoupled];
        let caching = kinds.into_iter().find(|caching| caching.name() == kind).unwrap();
        let region = MemoryRegion::new(kind.to_owned(), start, end - start, caching, miss as u32);
        machine.memory.push(region.with_write_cycles(write as u32));
    }
    machine.cores = description.cores;
    machine.memory_latency = description.memory_latency as u32;
    machine.warm_up = description.warm_up;
    machine
}

fn counts_of(analysis: &Analysis) -> Counts {
    let level = |LevelAnalysis { counts, prefetches, .. }: &LevelAnalysis| LevelCounts {
        hits: counts.hits,
        misses: counts.misses,
        evictions: counts.evictions,
        bytes_in: counts.bytes_in,
        bytes_out: counts.bytes_out,
        issued: prefetches.unwrap_or_default().issued,
        used: prefetches.unwrap_or_default().used,
    };
    let mut counts = Counts {
        true_sharing: analysis.sharing.true_sharing,
        false_sharing: analysis.sharing.false_sharing,
        stall: analysis.estimated_stall_cycles.unwrap(),
        ..Counts::default()
    };
    analysis.levels.iter().enumerate().for_each(|(depth, each)| counts.levels[depth] = level(each));
    counts.levels[ICACHE] = analysis.instruction_cache.as_ref().map(level).unwrap_or_default();
    for (depth, tlb) in analysis.tlbs.iter().enumerate() {
        (counts.tlb_accesses[depth], counts.tlb_misses[depth]) = (tlb.accesses, tlb.misses);
    }
    counts
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_count_agrees_with_the_naive_model(
            description in prop_oneof![2 => descriptions(), 1 => plain_chains()],
            study in select(&[Study::Classes, Study::LineMisses][..]),
            steps in steps(),
        ) {
            let mut simulation = Simulation::on(machine(&description)).unwrap().with(study);
        simulation.region("low", 0, 500).unwrap();
        let (mut tracer, mut model) = (simulation.start().unwrap(), Model::new(description.clone()));
        for step in steps {
            match step {
                Step::Access(letter, address, size) => {
                    let kind = match letter { 'r' => Kind::Load, 'w' => Kind::Store, _ => Kind::Fetch };
                    tracer.replay([Record { kind, address, size }]).unwrap();
                    model.access(letter, address, size);
                }
                Step::Maintain { cleans, range } => {
                    let (kind, (address, size)) = (if cleans { Kind::Clean } else { Kind::Invalidate }, range.unwrap_or_default());
                    tracer.replay([Record { kind, address, size }]).unwrap();
                    model.maintain(cleans, range);
                }
                Step::Core(core) => {
                    model.core = core % description.cores;
                    tracer.switch_to_core(model.core).unwrap();
                }
            }
        }
        let analysis = tracer.finish().unwrap();
        prop_assert_eq!(counts_of(&analysis), model.finish());
        for LevelAnalysis { counts, classes, line_misses, regions, elsewhere, .. } in analysis.levels {
                    let by_class = classes.map(|of| of.compulsory + of.capacity + of.conflict + of.coherence);
                    let by_line = line_misses.map(|lines| lines.iter().map(|line| line.misses).sum());
                    prop_assert_eq!(by_class.or(by_line), Some(counts.misses));
            prop_assert_eq!(regions[0].misses + elsewhere.misses, counts.misses);
            prop_assert_eq!(regions[0].bytes_in + elsewhere.bytes_in, counts.bytes_in);
            prop_assert_eq!(regions[0].bytes_out + elsewhere.bytes_out, counts.bytes_out);
        }
    }
}
