//! A world with one host for each rank.

use std::sync::Arc;

use muslin_protocols::collective::{CliqueId, Communicator, Context, Result, Verbs};
use muslin_sim::{HostHandle, SimHost, World};

pub(crate) type Rank = Communicator<Verbs<SimHost>>;

/// Stands for an id that a launcher has handed to every process.
pub(crate) fn id() -> CliqueId {
    let mut world = World::new(0);
    let id = world.host("launcher", |host| CliqueId::served_by_rank_0(&host, "rank0:7471"));
    world.run().unwrap();
    id.join().unwrap().unwrap()
}

pub(crate) fn clique<T: 'static>(
    world: &mut World,
    ranks: usize,
    body: impl Fn(&SimHost, Rank) -> Result<T> + 'static,
) -> Vec<HostHandle<Result<T>>> {
    let (id, body) = (id(), Arc::new(body));
    let start = |rank| {
        let body = Arc::clone(&body);
        world.host(format!("rank{rank}"), move |host| {
            body(&host, Context::open(&host)?.create_communicator(&id, ranks, rank)?)
        })
    };
    (0..ranks).map(start).collect()
}
