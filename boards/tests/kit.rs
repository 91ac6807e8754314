//! The core's test kit, run on a board with the drivers of its `dma_hazards` example.
#![no_std]
#![no_main]

#[path = "../../core/examples/dma_hazards/driver.rs"]
mod driver;
#[path = "../../core/examples/dma_hazards/loopback.rs"]
mod loopback;

/// The correct driver as it is in production: on plain slices and the real `SCB`. QEMU has the maintenance registers
/// but no cache, so this shows that the code runs, and not that it keeps a cache coherent.
#[cfg(board = "mps2-an500")]
mod chip {
    use core::ptr;

    use cortex_m::peripheral::SCB;
    use tilewright_core::kit::Extent;
    use tilewright_core::memory::Volatile;

    use crate::driver::{Buffers, Driver, Peripheral};
    use crate::loopback::{Outcome, PACKET};

    #[repr(align(32))]
    struct Lines([u8; 64]);

    /// Has the CPU copy through raw addresses, where a chip has DMA.
    struct Copier {
        payload: Extent,
    }

    impl Peripheral for Copier {
        fn start_send(&mut self, descriptor: Extent) {
            // SAFETY: the driver names two live, aligned words.
            let [address, bytes] =
                unsafe { ptr::with_exposed_provenance::<[usize; 2]>(descriptor.address).read_volatile() };
            self.payload = Extent::new(address, bytes);
        }

        fn start_receive(&mut self, buffer: Extent) {
            let from = ptr::with_exposed_provenance::<u8>(self.payload.address);
            // SAFETY: both extents are the driver's live buffers, which it leaves alone during a transfer.
            unsafe {
                from.copy_to(ptr::with_exposed_provenance_mut(buffer.address), self.payload.bytes.min(buffer.bytes))
            }
        }

        fn wait(&mut self) -> usize {
            self.payload.bytes
        }
    }

    pub fn echo(scb: &mut SCB) -> Outcome {
        let (mut descriptor, mut tx, mut rx, mut counter) = ([0; 2], [0; 48], Lines([0; 64]), [0]);
        let buffers =
            Buffers { descriptor: &mut descriptor[..], tx: &mut tx[..], rx: &mut rx.0[..], counter: &mut counter[..] };
        // SAFETY: `rx` is two whole lines, and there is no mistake.
        let mut driver = unsafe { Driver::new(Volatile, scb, Copier { payload: Extent::new(0, 0) }, buffers, None) };
        let mut received = [0; PACKET.len()];
        driver.send(&PACKET);
        driver.receive(&mut received);
        Outcome { received, receptions: driver.receptions() }
    }
}

#[defmt_test::tests]
mod tests {
    use defmt::{assert, assert_eq, unwrap};
    use static_cell::ConstStaticCell;
    use tilewright_boards::stack;
    use tilewright_core::cache::{CacheConfig, Ways};
    use tilewright_core::kit::{Budget, BudgetError, DmaRig, TrafficRig};
    use tilewright_core::memory::Memory;

    use crate::loopback::{FAULTY, INTACT, LINES, echo};

    type Rig = DmaRig<LINES, 4>;

    #[init]
    fn init() -> &'static mut Rig {
        static RIG: ConstStaticCell<Rig> = ConstStaticCell::new(Rig::new());
        tilewright_boards::wait_for_probe();
        RIG.take()
    }

    #[test]
    fn the_correct_driver_raises_no_alarm_and_survives_the_adversary(rig: &mut &'static mut Rig) {
        for seed in 0..20 {
            let model = rig.start_with_adversary(seed);
            assert!(unwrap!(echo(&model, None)) == INTACT);
            model.report().assert_no_hazards();
        }
    }

    #[test]
    fn each_faulty_driver_raises_its_hazard_and_is_corrupted(rig: &mut &'static mut Rig) {
        for (mistake, kind) in FAULTY {
            let model = rig.start();
            unwrap!(echo(&model, Some(mistake)));
            let report = model.report();
            defmt::println!("{}", report);
            assert!(!report.passed() && report.hazards().iter().all(|hazard| hazard.kind == kind));
            assert!((0..8).any(|seed| unwrap!(echo(&rig.start_with_adversary(seed), Some(mistake))) != INTACT));
        }
    }

    #[test]
    fn a_driver_test_takes_under_five_kib(rig: &mut &'static mut Rig) {
        let stack = stack::measure(&mut || {
            let model = rig.start();
            unwrap!(echo(&model, None));
            model.report().assert_no_hazards();
        });
        defmt::println!("rig {} bytes, stack {} bytes", size_of::<Rig>(), stack);
        assert!(size_of::<Rig>() + stack < 5 * 1024);
    }

    #[test]
    fn a_strided_walk_breaks_its_budget() {
        static RIG: ConstStaticCell<TrafficRig<16, 1>> = ConstStaticCell::new(TrafficRig::new());
        static TABLE: [u32; 256] = [1; 256];
        let mut meter = unwrap!(RIG.take().start(unwrap!(CacheConfig::new(512, Ways::Count(4), 32))));
        let table = unwrap!(meter.place("table", 0x2400_0000, &TABLE));
        assert_eq!((0..256).map(|i| meter.load(&table, i % 32 * 8 + i / 32)).sum::<u32>(), 256);

        let traffic = meter.finish();
        traffic.assert_within(&[Budget::transfers(256), Budget::write_backs(0)]);
        let Err(BudgetError::Overspent(over)) = traffic.check(Budget::misses(32).of("table")) else {
            defmt::panic!("the budget held")
        };
        defmt::println!("{}\n{}", over, traffic);
        assert_eq!(over.excess(), 224);
    }

    #[test]
    #[cfg(board = "mps2-an500")]
    fn the_correct_driver_runs_on_the_scb() {
        use tilewright_core::kit::{CacheMaintenance, Extent, Locate};

        let mut scb = unwrap!(cortex_m::Peripherals::take()).SCB;
        assert!(crate::chip::echo(&mut scb) == INTACT);
        scb.clean_invalidate(INTACT.received.extent());
        scb.clean_all();
        scb.clean_invalidate_all();
        // SAFETY: the data cache was never turned on.
        unsafe {
            scb.invalidate(Extent::new(1, 0));
            scb.invalidate_all();
        }
    }
}
