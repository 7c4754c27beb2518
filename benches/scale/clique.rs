//! Hosts that make collective calls together.

use muslin_protocols::collective::{CliqueId, Communicator, Context, Verbs};
use muslin_sim::{HostHandle, SimHost, World};

/// Adds a host for each rank, which joins and then plays `part`. Gives that of rank 0.
pub(crate) fn add_clique<T: 'static>(
    world: &mut World,
    ranks: usize,
    part: impl Fn(usize, &mut Communicator<Verbs<SimHost>>) -> T + Copy + 'static,
) -> HostHandle<T> {
    let mut launch = World::new(0);
    let id = launch.host("launcher", |host| CliqueId::served_by_rank_0(&host, "rank0:1").unwrap());
    launch.run().unwrap();
    let id = id.join().unwrap();
    let mut add = |rank| {
        world.host(format!("rank{rank}"), move |host| {
            let context = Context::open(&host).unwrap();
            part(rank, &mut context.create_communicator(&id, ranks, rank).unwrap())
        })
    };
    let first = add(0);
    (1..ranks).for_each(|rank| drop(add(rank)));
    first
}
