// Cure: pad. A lifting step of a wavelet runs down the columns of a tile that is 512 samples wide.
const SIDE: usize = 512;
const PITCH: usize = SIDE + if cfg!(fixed) { 16 } else { 0 };

fn main() {
    let mut tile: Vec<i32> = (0..SIDE * PITCH).map(|it| (it % PITCH % 251) as i32).collect();
    for _ in 0..70 {
        for x in 0..SIDE {
            for y in (1..SIDE - 1).step_by(2) {
                tile[y * PITCH + x] -= (tile[(y - 1) * PITCH + x] + tile[(y + 1) * PITCH + x]) >> 1; // HOT
            }
        }
    }
    println!("{}", tile[PITCH + 9]);
}
