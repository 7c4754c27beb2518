//! A world with one host for each rank.

use std::rc::Rc;
use std::time::Duration;

use muslin::prelude::*;
use muslin_protocols::collective::{
    CliqueId, CollectiveErrorKind, Communicator, Context, Reduction, Result, Verbs, VerbsOptions,
};
use muslin_sim::{HostHandle, SimHost, World};

pub(crate) type Rank = Communicator<Verbs<SimHost>>;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);

/// Stands for an id that a launcher has handed to every process.
pub(crate) fn id() -> CliqueId {
    let mut world = World::new(0);
    let id = world.host("launcher", |host| CliqueId::served_by_rank_0(&host, "rank0:7471"));
    world.run().unwrap();
    id.join().unwrap().unwrap()
}

pub(crate) fn open(host: &SimHost, timeout: Duration) -> Result<Context<Verbs<SimHost>>> {
    let nic = host.open_default_device().map_err(|why| CollectiveErrorKind::Device.because(why))?;
    Context::with_nic(host, nic, VerbsOptions::default().timeout(timeout))
}

pub(crate) fn hosts<T: 'static>(
    world: &mut World,
    ranks: usize,
    main: impl Fn(&SimHost, usize) -> T + 'static,
) -> Vec<HostHandle<T>> {
    let main = Rc::new(main);
    let start = |rank| {
        let main = Rc::clone(&main);
        world.host(format!("rank{rank}"), move |host| main(&host, rank))
    };
    (0..ranks).map(start).collect()
}

pub(crate) fn clique<T: 'static>(
    world: &mut World,
    (ranks, timeout): (usize, Duration),
    body: impl Fn(&SimHost, Rank) -> Result<T> + 'static,
) -> Vec<HostHandle<Result<T>>> {
    let id = id();
    hosts(world, ranks, move |host, rank| {
        body(host, open(host, timeout)?.create_communicator(&id, ranks, rank)?)
    })
}

/// Runs a clique in which nothing may fail.
pub(crate) fn results<T: 'static>(
    world: &mut World,
    ranks: usize,
    body: impl Fn(&SimHost, Rank) -> Result<T> + 'static,
) -> Vec<T> {
    let hosts = clique(world, (ranks, TIMEOUT), body);
    world.run().unwrap();
    hosts.into_iter().map(|host| host.join().unwrap().unwrap()).collect()
}

/// An all-reduce of about this many bytes, whose result is checked.
#[track_caller]
pub(crate) fn sum(it: &mut Rank, bytes: usize) -> Result<()> {
    let (ranks, mut values) = (it.count() as u64, vec![it.rank() as u64 + 1; bytes / 8]);
    it.arrays().all_reduce_in_place(&mut values, Reduction::Sum)?;
    assert!(values == vec![ranks * (ranks + 1) / 2; bytes / 8]);
    Ok(())
}
