//! Recording in bursts, and watched functions.

use std::hint::black_box;

use tilewright_recorder::{Event, Linkage, Options, Purpose, Sampling, Size, Watch};

use crate::guest::{self, store};

fn sampled() -> Options {
    guest::options(|options| options.sampling = Some(Sampling { burst: 500_000, pause: 4_500_000 }))
}

#[test]
fn every_instruction_is_counted_and_each_phase_gets_its_share() {
    let command = guest::command(|| {
        // The phases differ in how many records their instructions make.
        (0..3_000_000).for_each(|_| store(0, black_box(1)));
        for turn in 0..1_000_000 {
            black_box((0..black_box(12_u64)).fold(turn, |sum: u64, it| sum.rotate_left(3).wrapping_mul(it | 1)));
            store(1, 1);
        }
    });
    let repeatable = |mut options: Options| {
        (options.fixed_addresses, options.pin_hash_seeds) = (true, true);
        guest::record(&command, &options).1
    };
    let (whole, bursts) = (repeatable(Options::default()), repeatable(sampled()));
    assert_eq!(bursts.instructions + bursts.skipped(), whole.instructions);
    let scale = whole.instructions as f64 / bursts.instructions as f64;
    assert!((6.0..12.0).contains(&scale), "{scale}");
    for word in [0, 1] {
        let ratio = scale * bursts.touches_of(word) as f64 / whole.touches_of(word) as f64;
        assert!((0.7..1.3).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_burst_starts_with_the_calls_that_are_open_and_no_others() {
    #[inline(never)]
    fn descend(depth: u32, turns: u64) {
        // Return addresses of earlier calls lie in this gap, unless they have been wiped.
        let gap = std::mem::MaybeUninit::<[u64; 32]>::uninit();
        black_box(&gap);
        if depth > 0 {
            descend(depth - 1, turns)
        } else {
            store(0, turns)
        }
        black_box(());
    }
    #[inline(never)]
    fn litter(depth: u32) {
        if depth > 0 {
            litter(depth - 1);
        }
        black_box(());
    }
    let guest = || {
        litter(black_box(20_000));
        descend(black_box(1000), black_box(20_000_000));
    };
    let (_, log) = guest::record(&guest::command(guest), &sampled());
    let stacks =
        log.events.iter().filter_map(|it| if let Event::Burst { stack, .. } = it { Some(stack) } else { None });
    let stacks: Vec<_> = stacks.collect();
    let stack = stacks[stacks.len() / 2];
    assert!(stack.is_sorted_by(|outer, inner| outer.stack_pointer > inner.stack_pointer));
    let recursive = stack.iter().filter(|frame| frame.return_address == stack[500].return_address).count();
    assert!(recursive == 1000 && stack.len() < 1020, "{recursive} of {}", stack.len());
}

#[test]
fn large_allocations_between_bursts_are_seen_among_many_small_ones() {
    const LARGE: u64 = 1 << 20;
    let guest = || {
        for round in 0..20 {
            (0..20_000).for_each(|_| drop(black_box(Box::new([1_u8; 40]))));
            drop(black_box(Vec::<u8>::with_capacity((LARGE + round) as usize)));
            let mut block = std::ptr::null_mut();
            unsafe { libc::posix_memalign(&mut block, 4096, 2 * LARGE as usize) };
            print!("{} ", block as u64);
        }
    };
    for mut options in [sampled(), Options::default()] {
        let watch = |name: &str, size| Watch { name: name.into(), size, linkage: Linkage::External };
        options.watch = vec![watch("malloc", Size::Argument(0)), watch("posix_memalign", Size::Stored(2))];
        let (outcome, log) = guest::record(&guest::command(guest), &options);
        assert!(log.watched.iter().copied().filter(|&bytes| bytes / LARGE == 1).eq(LARGE..LARGE + 20));
        let stored = log.events.iter().filter_map(|event| match event {
            Event::Stored { block, bytes, .. } if *bytes == 2 * LARGE => Some(format!("{block} ")),
            _ => None,
        });
        assert_eq!(stored.collect::<String>(), outcome.output);
        let singled_out = log.count(|event| matches!(event, Event::Burst { purpose: Purpose::WatchedCall, .. }));
        assert!(options.sampling.is_none() || (20..1000).contains(&singled_out), "{singled_out}");
    }
}
