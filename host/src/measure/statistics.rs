//! The statistics that timings need.

/// The median. Panics if `values` is empty.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// The rank of each value, where the least has rank 1. Equal values share the mean of their ranks.
fn ranks(values: &[f64]) -> Vec<f64> {
    let count = |wanted: &dyn Fn(f64) -> bool| values.iter().filter(|&&other| wanted(other)).count() as f64;
    values.iter().map(|&value| count(&|other| other < value) + (count(&|other| other == value) + 1.0) / 2.0).collect()
}

/// Spearman's rank correlation: 1 if both put the items in the same order, and −1 if in opposite orders. It is `None`
/// if all the values of either are equal.
pub fn rank_correlation(first: &[f64], second: &[f64]) -> Option<f64> {
    let mean = (first.len() as f64 + 1.0) / 2.0;
    let (first, second) = (ranks(first), ranks(second));
    let covariance = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| (x - mean) * (y - mean)).sum::<f64>();
    let spread = (covariance(&first, &first) * covariance(&second, &second)).sqrt();
    (spread > 0.0).then(|| covariance(&first, &second) / spread)
}

/// The chance of at least `wins` heads in `tosses` of a fair coin.
pub fn sign_test(wins: usize, tosses: usize) -> f64 {
    let ways = |heads: usize| (0..heads).map(|index| (tosses - index) as f64 / (index + 1) as f64).product::<f64>();
    (wins..=tosses).map(ways).sum::<f64>() * 0.5_f64.powi(tosses as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians() {
        assert_eq!((median(&[3.0, 1.0, 9.0]), median(&[4.0, 1.0, 9.0, 2.0])), (3.0, 3.0));
    }

    #[test]
    fn rank_correlation_goes_by_order_alone() {
        assert_eq!(rank_correlation(&[1.0, 2.0, 3.0], &[10.0, 11.0, 500.0]), Some(1.0));
        assert_eq!(rank_correlation(&[1.0, 2.0, 3.0], &[9.0, 2.0, 1.0]), Some(-1.0));
        // One swap among four: 1 − 6·2 / (4·15).
        assert_eq!(rank_correlation(&[1.0, 2.0, 3.0, 4.0], &[2.0, 1.0, 3.0, 4.0]), Some(0.8));
        assert_eq!(rank_correlation(&[1.0, 2.0], &[5.0, 5.0]), None);
        assert_eq!(ranks(&[7.0, 3.0, 7.0]), [2.5, 1.0, 2.5]);
    }

    #[test]
    fn sign_test_sums_the_binomial_tail() {
        assert_eq!(sign_test(0, 4), 1.0);
        assert!((sign_test(8, 10) - 56.0 / 1024.0).abs() < 1e-12);
    }
}
