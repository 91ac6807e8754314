// Cure: swap_loops. The gradient of a linear model is summed one feature at a time, in a table with a row for each example.
const EXAMPLES: usize = 20_000;
const FEATURES: usize = 120;

fn main() {
    let table: Vec<f64> = (0..EXAMPLES * FEATURES).map(|it| (it % 11) as f64).collect();
    let errors: Vec<f64> = (0..EXAMPLES).map(|it| (it % 5) as f64 - 2.0).collect();
    let mut gradient = [0.0; FEATURES];
    for _ in 0..10 {
        #[cfg(fixed)]
        for (example, error) in errors.iter().enumerate() {
            for (feature, sum) in gradient.iter_mut().enumerate() {
                *sum += error * table[example * FEATURES + feature];
            }
        }
        #[cfg(not(fixed))]
        for (feature, sum) in gradient.iter_mut().enumerate() {
            for (example, error) in errors.iter().enumerate() {
                *sum += error * table[example * FEATURES + feature]; // HOT
            }
        }
    }
    println!("{}", gradient[7]);
}
