use muslin_protocols::collective::Reduction::Sum;
use muslin_sim::World;

use crate::clique::clique;

#[test]
fn every_call_works_over_the_tree_and_over_the_ring() {
    for (ranks, count) in [1, 2, 3, 5, 8].into_iter().flat_map(|n| [(n, 0), (n, 7), (n, 20_011)]) {
        let mut world = World::new(ranks as u64);
        let value = |rank: usize, index: usize| (rank * 1_000_003 + index) as u64;
        let sum = move |index| (0..ranks).map(|rank| value(rank, index)).sum::<u64>();
        let hosts = clique(&mut world, ranks, move |_, mut it| {
            let (rank, root) = (it.rank(), ranks / 2);
            let whole = Vec::from_iter((0..ranks * count).map(|index| value(rank, index)));
            let (own, mut part) = (&whole[..count], vec![0; count]);

            it.arrays().all_reduce(own, &mut part, Sum)?;
            assert!(part.iter().copied().eq((0..count).map(sum)));
            it.arrays().broadcast(own, &mut part, root)?;
            assert!(part.iter().copied().eq((0..count).map(|index| value(root, index))));
            it.arrays().reduce(own, &mut part, Sum, root)?;
            assert!(rank != root || part.iter().copied().eq((0..count).map(sum)));
            it.arrays().reduce_scatter(&whole, &mut part, Sum)?;
            assert!(part.iter().copied().eq((rank * count..).take(count).map(sum)));
            let mut gathered = vec![0; ranks * count];
            it.arrays().all_gather(&part, &mut gathered)?;
            assert!(gathered.into_iter().eq((0..ranks * count).map(sum)));
            Ok(())
        });
        world.run().unwrap();
        hosts.into_iter().for_each(|host| host.join().unwrap().unwrap());
    }
}
