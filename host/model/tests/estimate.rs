//! The causes of a long run's misses, and what the estimate of time makes of a machine's costs.

use tilewright_model::machine::{Collisions, Machine, Timing};
use tilewright_model::stream::{
    Address, Block, Catalogue, Data, DataKind, Dataflow, Instruction, Kind, Location, LocationId, Operation, Record,
    Reference,
};
use tilewright_model::{FindingKind, Simulation, Study};

fn machine() -> Machine {
    Machine::new(["size=32K,ways=8,line=64", "size=1M,ways=16,line=64"].map(|it| it.parse().unwrap()))
        .with_typical_costs()
}

#[test]
fn conflicts_are_still_counted_when_a_run_has_outgrown_its_windows() {
    const ROWS: u64 = 32;
    const ACCESSES: u64 = 5_000_000;
    let mut simulation = Simulation::on(machine()).unwrap().with(Study::Findings);
    simulation.region("image", 0, ROWS * 4096).unwrap();
    let mut tracer = simulation.start().unwrap();
    let addresses = (0..ACCESSES).map(|step| 4096 * (step % ROWS) + 4 * (step / ROWS % 1024));
    tracer.replay(addresses.map(|address| Record { kind: Kind::Load, address, size: 4 })).unwrap();
    let finding = &tracer.finish().unwrap().findings.unwrap()[0];
    // A fully associative cache would miss only at the first of a line's 16 columns.
    assert_eq!(finding.kind, FindingKind::Conflict);
    assert!(finding.misses.abs_diff(ACCESSES / 16 * 15) < ACCESSES / 200, "{}", finding.misses);
}

/// The estimated cycles for each store of a loop over rows that are so many bytes apart.
fn cycles_per_store(machine: Machine, rows: u64, row_bytes: u64) -> f64 {
    const STORES: u64 = 400_000;
    let (mut pipeline, mut no_symbols) =
        (Simulation::on(machine).unwrap().with(Study::Findings).pipeline().unwrap(), ());
    let (mut block, location) = (Block::default(), LocationId(0));
    block.instructions.push(Instruction { address: 0, location });
    block.accesses.push((
        pipeline.define_accessor(Reference::Store, 4, location),
        Address::Supplied { index: 0, displacement: 0 },
    ));
    block.dataflow.push(Dataflow {
        inputs: 0,
        address_inputs: 0,
        outputs: 0,
        accesses: 1,
        operation: Operation::Offset,
        latency: 0,
        offset_from_pointer: None,
    });
    let mut stream = pipeline.stream(&mut no_symbols);
    let block = stream.define_block(&block);
    (0..STORES).for_each(|step| stream.run(block, &[row_bytes * (step % rows)]).unwrap());
    let data = Data { name: "rows".into(), kind: DataKind::Heap, file: None, line: None, bytes: rows * row_bytes };
    let catalogue = Catalogue { locations: vec![Location::default()], data: vec![data] };
    pipeline.finish(&mut no_symbols, catalogue).unwrap().estimated_cycles.unwrap() as f64 / STORES as f64
}

#[test]
fn stores_that_compete_for_a_set_take_the_machines_time_for_those_that_it_does_not_keep() {
    let mut machine = machine();
    let mut timing = Timing::typical(&machine);
    timing.colliding_stores = Collisions { rate: 25, lines_kept: 8 };
    machine.timing = Some(timing);
    for (rows, expected) in [(16, 40.0 * 8.0 / 16.0), (64, 40.0 * 56.0 / 64.0)] {
        let cycles = cycles_per_store(machine.clone(), rows, 4096);
        assert!((0.85..1.15).contains(&(cycles / expected)), "{rows} rows: {cycles}");
    }
    assert!(cycles_per_store(machine, 64, 4096 + 64) < 2.0);
}
