//! The random choices of sampling, and the weights that make up for them.

/// From 0 up to 1, by SplitMix64's mixing function. Any two seeds give unrelated results.
pub fn uniform(seed: u64) -> f64 {
    let mut bits = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((bits ^ bits >> 31) >> 11) as f64 / (1u64 << 53) as f64
}

/// How many bytes pass until the next sample, so that each byte has the same chance.
pub fn bytes_to_next_sample(interval: u64, seed: u64) -> u64 {
    (-libm::log(1.0 - uniform(seed)) * interval as f64) as u64
}

/// The bytes that a sampled allocation stands for: its size over its chance of being sampled.
pub fn bytes_behind_sample(size: u64, interval: u64) -> u64 {
    let size = size.max(1) as f64;
    (size / -libm::expm1(-size / interval as f64) + 0.5) as u64
}

/// The chance that an allocation of this size is passed over.
pub fn of_being_missed(size: u64, interval: u64) -> f64 {
    libm::exp(-(size as f64) / interval as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_add_up_to_the_bytes_allocated_at_any_size() {
        const INTERVAL: u64 = 4096;
        for size in [24, 1000, INTERVAL, 3 * INTERVAL, 100 * INTERVAL] {
            let count = 40_000 * INTERVAL.div_ceil(size);
            let (mut left, mut estimate) = (0, 0);
            for seed in 0..count {
                if left < size {
                    estimate += bytes_behind_sample(size, INTERVAL);
                    left = bytes_to_next_sample(INTERVAL, seed);
                } else {
                    left -= size;
                }
            }
            let ratio = estimate as f64 / (count * size) as f64;
            assert!((0.98..1.02).contains(&ratio), "{ratio} for {size} bytes");
        }
    }
}
