//! Checks of the quantised kernels against their definition in wide integers. Every board runs it too.

use tilewright_core::dsp::int8::{Multiplier, Quantization, Rounding, ZeroPoints, fully_connected, matmul};
use tilewright_core::matrix::{MatMut, MatRef, RowMajor};

use crate::suite::Random;

const MOST_INPUTS: usize = 300;
const MOST_OUTPUTS: usize = 70;
/// A micro:bit has 16 KiB of RAM, so a layer is either long or wide.
const MOST_WEIGHTS: usize = 2800;
const FENCE: i8 = 0x5a;

/// `sum · value · 2^(shift − 31)`, by divisions.
fn scaled(sum: i64, value: i32, shift: i32, rounding: Rounding) -> i64 {
    let ties_upward = |number: i64, divisor: i64| (number + divisor / 2).div_euclid(divisor);
    if rounding == Rounding::Single {
        return ties_upward(sum * i64::from(value), 1 << (31 - shift));
    }
    let (first, divisor) = (ties_upward((sum << shift.max(0)) * i64::from(value), 1 << 31), 1 << (-shift).max(0));
    first.signum() * ties_upward(first.abs(), divisor)
}

/// Runs so many random layers, each on two rows of input: one at a time, and as a product in both layouts.
pub fn check_layers(count: usize) {
    let mut random = Random(5);
    let mut below = |limit: usize| (random.next() >> 4) as usize % limit;
    for _ in 0..count {
        let (inputs, outputs, skew) =
            (below(MOST_INPUTS + 1) >> below(5), (MOST_OUTPUTS - below(8)) >> below(7), below(4));
        let outputs = outputs.min(MOST_WEIGHTS / (inputs + 3));
        // Small entries and round multipliers make many ties.
        let (narrowing, stride) = (below(2) * 6, inputs + below(3));
        let (mut x, mut w) = ([0; 2 * MOST_INPUTS + 4], [0; MOST_WEIGHTS + 4]);
        x.iter_mut().chain(&mut w).for_each(|entry| *entry = below(256) as i8 >> narrowing);
        let (x, w) = (&x[skew..], &w[3 - skew..]);
        let mut small = || below(256) as i8 >> narrowing;
        let zero = ZeroPoints { input: small(), weights: small() * (small() & 1), output: small() };
        let (min, max) = if small() < 0 { (i8::MIN, i8::MAX) } else { (zero.output, zero.output.max(100)) };
        let (is_per_channel, has_bias, rounding) =
            (below(2) == 0, below(4) > 0, [Rounding::Double, Rounding::Single][below(2)]);
        let is_extreme = below(8) == 0;
        let mut factors = [(0, 0); MOST_OUTPUTS].map(|_| match (is_extreme, narrowing) {
            (true, _) => (i32::MAX - below(2) as i32, -(below(32) as i32)),
            (_, 0) => ((1 << 30) + ((below(1 << 27) as i32) << 3), -6 - below(6) as i32),
            _ => ((2 + below(2) as i32) << 29, 2 - below(6) as i32),
        });
        if !is_per_channel {
            factors = [factors[0]; MOST_OUTPUTS];
        }
        let spread = if is_extreme { 17 } else { 0 };
        let bias = [0; MOST_OUTPUTS]
            .map(|_| ((below(30_000) as i32 - 15_000) << spread >> (2 * narrowing)) * i32::from(has_bias));

        let multipliers = factors.map(|(value, shift)| Multiplier::new(value, shift).unwrap());
        let plain = if is_per_channel {
            Quantization::per_channel(&multipliers[..outputs])
        } else {
            Quantization::per_tensor(multipliers[0])
        };
        let plain = plain.with_zero_points(zero).with_range(min..=max).with_rounding(rounding);
        let quantization = if has_bias { plain.with_bias(&bias[..outputs]) } else { plain };

        let mut expected = [[FENCE; MOST_OUTPUTS + 1]; 2];
        for (row, channel) in (0..2).flat_map(|row| (0..outputs).map(move |channel| (row, channel))) {
            let centred = |entry: i8, zero_point: i8| i64::from(entry) - i64::from(zero_point);
            let terms = (0..inputs)
                .map(|k| centred(x[row * inputs + k], zero.input) * centred(w[channel * stride + k], zero.weights));
            let (sum, (value, shift)) = (terms.sum::<i64>() + i64::from(bias[channel]), factors[channel]);
            expected[row][channel] =
                (scaled(sum, value, shift, rounding) + i64::from(zero.output)).clamp(min.into(), max.into()) as i8;
        }

        let weights = MatRef::with_layout(w, outputs, inputs, RowMajor::with_stride(stride)).unwrap();
        let mut found = [[[FENCE; MOST_OUTPUTS + 1]; 2]; 3];
        let [by_rows, by_channels, by_inputs] = &mut found;
        for (row, output) in by_rows.iter_mut().enumerate() {
            fully_connected(&x[row * inputs..][..inputs], weights, &mut output[..outputs], &quantization).unwrap();
        }
        let (a, layout) = (MatRef::row_major(x, 2, inputs).unwrap(), RowMajor::with_stride(MOST_OUTPUTS + 1));
        let c = MatMut::with_layout(by_channels.as_flattened_mut(), 2, outputs, layout).unwrap();
        matmul(a, weights.transposed(), c, &quantization).unwrap();
        let mut b = [0; MOST_WEIGHTS];
        (0..inputs * outputs).for_each(|index| b[index] = w[index % outputs * stride + index / outputs]);
        let c = MatMut::with_layout(by_inputs.as_flattened_mut(), 2, outputs, layout).unwrap();
        matmul(a, MatRef::row_major(&b[..], inputs, outputs).unwrap(), c, &quantization).unwrap();
        assert_eq!(found, [expected; 3], "{inputs} inputs, {quantization:?}");

        let too_long = quantization.with_bias(&[0; MOST_OUTPUTS + 1]);
        assert!(fully_connected(&x[..inputs], weights, &mut found[0][0][..outputs], &too_long).is_err());
    }
}
