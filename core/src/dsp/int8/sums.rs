//! The 32-bit sums of a layer's channels.

use crate::dsp::raw::{keep_rolled, unrolled};

/// The channels in a group, which share each load of the input.
pub const CHANNELS: usize = 4;

/// The sums of a group of channels.
pub type Group = [i32; CHANNELS];

#[derive(Clone, Copy)]
pub struct Weights {
    pub start: *const i8,
    pub channels: usize,
    /// The distances between channels, and between the weights of one channel.
    pub channel_stride: usize,
    pub step: usize,
}

impl Weights {
    /// Leaves out the channels before `channel` and the weights before `input`.
    #[inline(always)]
    pub fn starting_at(self, channel: usize, input: usize) -> Self {
        let offset = channel.wrapping_mul(self.channel_stride).wrapping_add(input.wrapping_mul(self.step));
        Self { start: self.start.wrapping_add(offset), channels: self.channels.wrapping_sub(channel), ..self }
    }

    /// Where each channel of the first group starts. A group that passes the last channel repeats the first.
    #[inline(always)]
    fn first_group(self) -> [*const i8; CHANNELS] {
        let mut starts = [self.start; CHANNELS];
        unrolled!(CHANNELS, |channel| if channel < self.channels {
            starts[channel] = self.starting_at(channel, 0).start;
        });
        starts
    }
}

/// Adds `Σ weight · (input + input_offset)` to each channel's sum. It wraps, as the reference does in practice.
///
/// # Safety
/// `weights` must have at least one channel for each group, and each channel an entry for each input. The offset must be
/// within ±255.
#[inline(never)]
pub unsafe fn add(input: &[i8], input_offset: i32, weights: &Weights, sums: &mut [Group]) {
    #[cfg(not(cortex_m_dsp))]
    let done = 0;
    #[cfg(cortex_m_dsp)]
    // SAFETY: the contracts are the same.
    let done = unsafe { words::add(input, input_offset, weights, sums) };
    let Some(rest @ [_, ..]) = input.get(done..) else { return };
    let mut weights = weights.starting_at(0, done);
    for group in sums {
        let (starts, mut sums, mut offset) = (weights.first_group(), *group, 0);
        for &entry in rest {
            keep_rolled();
            let entry = i32::from(entry) + input_offset;
            unrolled!(CHANNELS, |channel| {
                // SAFETY: each channel has a weight for this input.
                let weight = unsafe { starts[channel].add(offset).read() };
                sums[channel] = sums[channel].wrapping_add(entry * i32::from(weight));
            });
            offset = offset.wrapping_add(weights.step);
        }
        (*group, weights) = (sums, weights.starting_at(CHANNELS, 0));
    }
}

#[cfg(cortex_m_dsp)]
mod words {
    use core::{arch::asm, mem::MaybeUninit};

    use super::{CHANNELS, Group, Weights, keep_rolled};

    /// The words of the input that are widened at once. Each takes eight bytes of the stack.
    const PANEL_WORDS: usize = 64;
    /// The steps, of 21 instructions each, in an iteration of the main loop.
    const UNROLL: usize = if cfg!(feature = "small") { 1 } else { 8 };

    /// Four inputs with the offset added, in 16 bits each: first the even ones, and then the odd ones.
    type Widened = [u32; 2];

    /// Does the work of [`super::add`] for as many inputs as fill whole words, if the channels are dense, and returns how many
    /// those are.
    ///
    /// # Safety
    /// As for [`super::add`].
    #[inline(always)]
    pub unsafe fn add(input: &[i8], input_offset: i32, weights: &Weights, sums: &mut [Group]) -> usize {
        let words = if weights.step == 1 { input.as_chunks::<4>().0 } else { &[] };
        let (mut room, mut done) = ([MaybeUninit::uninit(); PANEL_WORDS], 0);
        for words in words.chunks(PANEL_WORDS) {
            for (slot, word) in room.iter_mut().zip(words) {
                keep_rolled();
                slot.write(widen(word, input_offset));
            }
            // SAFETY: the channels have a word for each of these.
            unsafe { add_panel(&room[..words.len().min(PANEL_WORDS)], weights.starting_at(0, done), sums) };
            done += 4 * words.len();
        }
        done
    }

    #[inline(always)]
    fn widen(inputs: &[i8; 4], input_offset: i32) -> Widened {
        let (even, odd);
        // SAFETY: it reads those four bytes. `ldr` needs no alignment on these targets.
        unsafe {
            asm!(
                "ldr {odd}, [{inputs}]",
                "sxtab16 {even}, {offsets}, {odd}",
                "sxtab16 {odd}, {offsets}, {odd}, ror #8",
                inputs = in(reg) inputs,
                offsets = in(reg) (input_offset as u32 & 0xffff) * 0x1_0001,
                even = out(reg) even,
                odd = out(reg) odd,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        [even, odd]
    }

    /// Multiplies the four inputs in r4 and r5 by a word of each channel. A `smlad` adds two products of 16 bits.
    macro_rules! step {
        () => {
            concat!(
                "ldrd r4, r5, [r8], #8\n",
                step!("r0", "r9"),
                step!("r1", "r10"),
                step!("r2", "r11"),
                step!("r3", "r12")
            )
        };
        ($sum:literal, $channel:literal) => {
            concat!(
                concat!("ldr r6, [", $channel, "], #4\n"),
                "sxtb16 r7, r6\nsxtb16 r6, r6, ror #8\n",
                concat!("smlad ", $sum, ", r7, r4, ", $sum, "\n"),
                concat!("smlad ", $sum, ", r6, r5, ", $sum, "\n"),
            )
        };
    }

    /// # Safety
    /// The panel must be initialised. `weights` must have a channel for each group, and each channel a dense word for each of
    /// the panel's.
    #[inline(always)]
    unsafe fn add_panel(panel: &[MaybeUninit<Widened>], mut weights: Weights, sums: &mut [Group]) {
        for group in sums {
            let (starts, panel) = (weights.first_group(), panel.as_ptr_range());
            // SAFETY: the loops read just those words, and `ldr` needs no alignment on these targets. All 14 registers are in
            // use. r6 and r7 cannot be named as operands, so they are restored.
            unsafe {
                asm!(
                    crate::dsp::raw::expands_to!("{BYTES}"),
                    "push {{r0, r6, r7}}",
                    "ldm r0, {{r0-r3}}",
                    // Single steps come first, until what is left is a multiple of the unrolled loop's length.
                    "b 3f",
                    "2:", step!(),
                    "3:",
                    "subs r6, lr, r8",
                    ".if {UNROLL} == 1",
                    "bne 2b",
                    ".else",
                    "beq 5f",
                    "tst r6, #8 * {UNROLL} - 1",
                    "bne 2b",
                    "4:",
                    ".rept {UNROLL}", step!(), ".endr",
                    "cmp r8, lr",
                    "bne 4b",
                    "5:",
                    ".endif",
                    "pop {{r4, r6, r7}}",
                    "stm r4, {{r0-r3}}",
                    UNROLL = const UNROLL,
                    BYTES = const (UNROLL - 1) * 21 * 4,
                    inout("r0") group => _,
                    out("r1") _, out("r2") _, out("r3") _, out("r4") _, out("r5") _,
                    inout("r8") panel.start => _,
                    inout("r9") starts[0] => _, inout("r10") starts[1] => _,
                    inout("r11") starts[2] => _, inout("r12") starts[3] => _,
                    in("lr") panel.end,
                );
            }
            weights = weights.starting_at(CHANNELS, 0);
        }
    }
}
