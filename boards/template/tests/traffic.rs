//! Holds the loops to budgets, on a simulated cache. The tests run on the target.
#![no_std]
#![no_main]

#[defmt_test::tests]
mod tests {
    use defmt::{assert_eq, unwrap};
    use my_firmware::{SIDE, column_sums};
    use static_cell::ConstStaticCell;
    use tilewright_core::cache::Preset;
    use tilewright_core::kit::{Budget, TrafficRig};

    #[test]
    fn a_frame_is_fetched_only_once() {
        // The simulator's state is large, so it is kept off the stack.
        static RIG: ConstStaticCell<TrafficRig<{ Preset::CORTEX_M7.config.lines() }>> =
            ConstStaticCell::new(TrafficRig::new());
        static FRAME: [u16; SIDE * SIDE] = [3; SIDE * SIDE];
        let mut meter = unwrap!(RIG.take().start(Preset::CORTEX_M7.config));
        let frame = unwrap!(meter.place("frame", 0x2400_0000, &FRAME));

        assert_eq!(column_sums(&mut meter, frame), [3 * SIDE as u32; SIDE]);
        // The frame has 1,024 lines of 32 bytes.
        meter.finish().assert_within(&[Budget::misses(1024).of("frame")]);
    }
}
