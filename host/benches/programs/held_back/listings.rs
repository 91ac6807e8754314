// Cure: reorder_fields. Search results are scored by three numbers, between which lie a title and an address.
#[derive(Clone)]
#[allow(dead_code)]
#[repr(C, align(64))]
struct Listing {
    price: u32,
    #[cfg(not(fixed))]
    title: [u8; 80],
    rating: u32,
    #[cfg(not(fixed))]
    address: [u8; 80],
    distance: u32,
    #[cfg(fixed)]
    title: [u8; 80],
    #[cfg(fixed)]
    address: [u8; 80],
}

fn main() {
    let listing = Listing { price: 80, title: [0; 80], rating: 4, address: [0; 80], distance: 12 };
    let listings = std::hint::black_box(vec![listing; 1 << 13]);
    let (mut hit, mut score) = (1_u64, 0_u64);
    for _ in 0..12_000_000 {
        hit = hit.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(3_037_000_493);
        let listing = &listings[(hit >> 51) as usize];
        score += u64::from(listing.price + 9 * listing.rating + 3 * listing.distance); // HOT
    }
    println!("{score}");
}
