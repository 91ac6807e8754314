//! Drivers that are written with the types that they can keep. `boards/drivers/check` plants bugs in the examples.

use tilewright_core::cache::{Caching, MemoryMap};
use tilewright_core::driver::{DataCache, DmaBuffer, VolatileCell};
use tilewright_core::kit::{Direction, DmaRig, DriverTest, Extent, HazardKind, KitError, Locate, RingFormat};
use tilewright_core::memory::Memory;

#[path = "../../examples/circular_adc"]
mod adc {
    pub mod device;
    pub mod driver;
}

#[path = "../../examples/ethernet_ring"]
mod ethernet {
    pub mod chip;
    pub mod device;
    pub mod driver;
}

fn h743() -> MemoryMap<'static> {
    MemoryMap::new(ethernet::chip::REGIONS).unwrap()
}

#[test]
fn the_examples_raise_no_alarm_and_survive_the_adversary() {
    for seed in 0..40 {
        let (test, memory) = (
            DriverTest::new().with_map(h743()).with_adversary(seed),
            Box::leak(Box::new(ethernet::device::Memory::new())),
        );
        let halves: &mut adc::driver::Halves = Box::leak(Box::default());
        let test = memory.place(test, ["AXI SRAM", "SRAM3"][seed as usize % 2]).place("samples", halves);
        let report = test.run(|test| {
            assert_eq!(ethernet::device::echo(test, memory), Ok(5));
            assert_eq!(adc::device::sample(test, halves), Ok([100, 200, 300, 400]));
            Ok(())
        });
        report.unwrap().assert_no_hazards();
    }
}

#[test]
fn a_small_rig_is_told_the_whole_need_at_once() {
    let test = ethernet::device::Memory::new().place(DriverTest::new().with_map(h743()), "SRAM3");
    assert_eq!(
        test.run_in(&mut DmaRig::<4>::new(), |_| Ok(())),
        Err(KitError::TooFewLines { needed: 2 + 2 + 96 + 6, capacity: 4 })
    );
}

#[test]
fn a_hazard_names_its_access_and_what_set_it_up() {
    let mut rig = DmaRig::<1>::new();
    let model = rig.start();
    let (mut tx, first_line) = (model.buffer::<u8>("tx", 0, 32).unwrap(), line!());
    model.cpu().store(&mut tx, 0, 1);
    model.dma().read(tx.extent(), &mut [0_u8]).unwrap();
    let hazard = model.report().hazards()[0];
    assert_eq!([hazard.after, hazard.at].map(|place| place.unwrap().line()), [first_line + 1, first_line + 2]);
    assert!(hazard.to_string().contains(&format!("\n  after {}:{}:", file!(), first_line + 1)), "{hazard}");
}

#[test]
fn an_object_lies_as_badly_as_its_type_allows() {
    #[repr(align(32))]
    struct Lucky([u32; 8]);
    let mut lucky = Lucky([0; 8]);
    let report = DriverTest::new().place("words", &lucky.0).run(|_| {
        // SAFETY: here the words happen to be one whole line.
        unsafe { DataCache::new().invalidate_dcache_by_ref(&mut lucky.0) };
        Ok(())
    });
    assert_eq!(report.unwrap().hazards()[0].kind, HazardKind::UndeclaredNeighbour);
}

#[test]
fn dma_reaches_only_what_the_map_allows() {
    for (address, kinds) in
        [(0x2000_0000, &[HazardKind::Unreachable][..]), (0x3004_0000, &[]), (0x2400_0000, &[HazardKind::MissingClean])]
    {
        let mut rig = DmaRig::<1>::new();
        let model = rig.start().with_map(h743());
        let mut tx = model.buffer::<u8>("tx", address, 32).unwrap();
        model.cpu().store(&mut tx, 0, 1);
        model.dma().read(tx.extent(), &mut [0_u8]).unwrap();
        assert!(model.report().hazards().iter().map(|hazard| &hazard.kind).eq(kinds), "{address:#x}");
    }
}

#[test]
fn a_region_that_is_uncached_for_one_transfer_leaves_a_stale_line_behind() {
    for invalidates in [false, true] {
        let mut buffer = DmaBuffer::<u8, 32>::new();
        let (address, mut found) = (buffer.as_ptr() as u32, Vec::new());
        let report = DriverTest::new().place("buffer", &buffer).run(|test| {
            found.push(buffer.read(.., |bytes| bytes[0]));
            test.set_caching(address, 32, Caching::Uncached)?;
            test.dma().write(test.locate(address, 32)?, &[7_u8; 32])?;
            found.push(buffer.read(.., |bytes| bytes[0]));
            invalidates.then(|| DataCache::new().invalidate_buffer(&mut buffer));
            test.set_caching(address, 32, Caching::WriteBack)?;
            found.push(buffer.read(.., |bytes| bytes[0]));
            Ok(())
        });
        assert_eq!((report.unwrap().passed(), found), (invalidates, vec![0, 7, 7 * u8::from(invalidates)]));
    }
}

#[test]
fn plain_slices_and_first_values_reach_the_model() {
    let (message, cell) = (*b"ping", VolatileCell::new(5_u32));
    let report = DriverTest::new().place("message", &message).place("cell", &cell).run(|test| {
        assert_eq!(cell.get(), 5);
        test.note_stores(&message);
        DataCache::new().clean_dcache_by_ref(&message);
        let mut sent = [0; 4];
        test.dma().read(test.locate(message.as_ptr() as u32, 4)?, &mut sent)?;
        assert_eq!(sent, message);
        test.with_model(|model| model.buffer::<u8>("more", 0x2400_0000, 100_000).map(drop))
    });
    report.unwrap().assert_no_hazards();
}

#[test]
fn a_test_that_is_set_up_wrongly_says_so() {
    let (cells, test) = ([VolatileCell::new(0_u32), VolatileCell::new(0)], DriverTest::new());
    let report = test.run(|_| {
        cells[0].set(3);
        Ok(())
    });
    assert!(matches!(report.unwrap().error(), Some(KitError::NotPlaced(at)) if at.file() == file!()));
    assert_eq!(cells[0].get(), 3);
    assert_eq!(test.clone().place_in("ITCM", "cells", &cells).run(|_| Ok(())), Err(KitError::UnknownRegion("ITCM")));
    let test = test.place("cells", &cells);
    assert_eq!(
        test.clone().place("one", &cells[1]).run(|_| Ok(())),
        Err(KitError::Overlap { buffer: "one", other: "cells" })
    );
    let too_long = RingFormat::new(Direction::Receive, 2, |_| Extent::new(0, 0));
    assert_eq!(test.run(|test| test.ring(&cells, too_long).map(drop)), Err(KitError::RingFormat));
    let beyond = (cells.as_ptr() as u32).wrapping_add(8);
    assert_eq!(test.run(|test| test.locate(beyond, 1).map(drop)), Err(KitError::UnknownAddress(beyond)));
    assert_eq!(
        (0..16).fold(test, |test, _| test.place("again", &())).run(|_| Ok(())),
        Err(KitError::TooManyObjects(16))
    );
}
