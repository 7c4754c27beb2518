//! Sums that depend on their order still have the same bits everywhere.

use std::time::Duration;

use muslin_protocols::collective::Reduction::{Average, Product, Sum};
use muslin_sim::{Outage, Packet, World};

use crate::clique::results;

const LOSS: Duration = Duration::from_millis(100);

fn value(rank: usize, index: usize) -> f32 {
    ((rank * 7919 + index * 104_729) % 1009) as f32 / 7.0 - 70.0
}

#[test]
fn floats_have_the_same_bits_on_every_rank_and_under_every_seed() {
    for (ranks, count) in [(3, 100), (11, 100), (3, 8201), (6, 8201)] {
        let run = |seed| {
            let mut world = World::new(seed);
            if seed % 2 == 1 {
                world.inject(Outage::loss(0.2).on(Packet::write()).lasting(LOSS));
            }
            results(&mut world, ranks, move |_, mut it| {
                let own = Vec::from_iter((0..count).map(|index| value(it.rank(), index)));
                let (mut bits, mut result) = (Vec::new(), vec![0.0; count]);
                for reduction in [Sum, Product, Average] {
                    it.arrays().all_reduce(&own, &mut result, reduction)?;
                    bits.extend(result.iter().map(|value| value.to_bits()));
                }
                Ok(bits)
            })
        };
        let all = Vec::from_iter((0..4_u64).flat_map(run));
        assert!(all.iter().all(|bits| *bits == all[0]), "{ranks} ranks, {count} elements");

        let backwards = |index| (0..ranks).rev().map(|rank| value(rank, index)).sum::<f32>();
        let differs = |index| backwards(index).to_bits() != all[0][index];
        assert!((0..count).any(differs), "the order must matter");
    }
}
