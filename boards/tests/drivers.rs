//! The drivers of the core's examples, tested on a board from the same source as on a host.
#![no_std]
#![no_main]

#[path = "../../core/examples/circular_adc"]
mod adc {
    pub mod device;
    pub mod driver;
}

// The model of its buffers doesn't fit into a micro:bit's 16 KiB.
#[cfg(not(any(board = "microbit", board = "microbit-v1")))]
#[path = "../../core/examples/ethernet_ring"]
mod ethernet {
    pub mod chip;
    pub mod device;
    pub mod driver;
}

#[defmt_test::tests]
mod tests {
    use defmt::{assert_eq, unwrap};
    use static_cell::{ConstStaticCell, StaticCell};
    use tilewright_core::kit::{DmaRig, DriverTest};

    #[init]
    fn init() {
        tilewright_boards::wait_for_probe();
    }

    #[test]
    fn the_adc_driver_survives_the_adversary() {
        static RIG: ConstStaticCell<DmaRig<4>> = ConstStaticCell::new(DmaRig::new());
        static HALVES: StaticCell<crate::adc::driver::Halves> = StaticCell::new();
        let halves = HALVES.init_with(Default::default);
        let report = DriverTest::new().with_adversary(1).place("samples", halves).run_in(RIG.take(), |test| {
            assert_eq!(crate::adc::device::sample(test, halves)?, [100, 200, 300, 400]);
            Ok(())
        });
        unwrap!(report).assert_no_hazards();
    }

    /// QEMU has the maintenance registers but no cache, so this shows only that the code runs.
    #[test]
    #[cfg(board = "mps2-an500")]
    fn outside_a_test_the_types_act_on_the_chip() {
        use tilewright_core::driver::{DataCache, DmaBuffer};

        let (mut cache, mut buffer) = (DataCache::new(), DmaBuffer::<u8, 100>::new());
        buffer.write(.., |bytes| bytes.fill(7));
        cache.clean_dcache_by_address(buffer.as_ptr() as usize + 31, 2);
        cache.clean_invalidate_dcache_by_ref(&buffer);
        cache.invalidate_buffer(&mut buffer);
        assert_eq!(buffer.read(99.., |bytes| bytes[0]), 7);
    }

    #[test]
    #[cfg(not(any(board = "microbit", board = "microbit-v1")))]
    fn the_ethernet_driver_passes_unless_its_descriptors_are_in_dtcm() {
        use tilewright_core::cache::MemoryMap;
        use tilewright_core::kit::HazardKind;

        use crate::ethernet::{chip, device};

        static RIG: ConstStaticCell<DmaRig<106>> = ConstStaticCell::new(DmaRig::new());
        static MEMORIES: [StaticCell<device::Memory>; 2] = [const { StaticCell::new() }; 2];
        let rig = RIG.take();
        let cases = [("AXI SRAM", None), ("DTCM", Some(HazardKind::Unreachable))];
        for ((region, expected), memory) in cases.into_iter().zip(&MEMORIES) {
            let memory = memory.init_with(device::Memory::new);
            let test = memory.place(DriverTest::new().with_map(unwrap!(MemoryMap::new(chip::REGIONS))), region);
            let report = unwrap!(test.run_in(rig, |test| device::echo(test, memory).map(drop)));
            defmt::println!("{}", report);
            assert_eq!(report.passed(), expected.is_none());
            assert_eq!(report.hazards().first().map(|hazard| hazard.kind), expected);
        }
        defmt::println!("rig {} bytes", size_of_val(rig));
    }
}
