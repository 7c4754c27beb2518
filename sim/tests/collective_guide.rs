//! The program of `docs/collectives.md`.

use std::error::Error;

use muslin::Backend;
use muslin_protocols::collective::{CliqueId, Context, Reduction, Result};
use muslin_sim::World;

const RANKS: usize = 4;

fn mean_gradient<B: Backend>(host: &B, id: &CliqueId, rank: usize) -> Result<[f32; 2]> {
    let mut communicator = Context::open(host)?.create_communicator(id, RANKS, rank)?;
    let mut gradient = [rank as f32, 8.0];
    communicator.arrays().all_reduce_in_place(&mut gradient, Reduction::Average)?;
    Ok(gradient)
}

#[test]
fn every_rank_gets_the_mean() -> std::result::Result<(), Box<dyn Error>> {
    let mut launch = World::new(0);
    let id = launch.host("launcher", |host| CliqueId::served_by_rank_0(&host, "rank0:7471"));
    launch.run()?;
    let id = id.join()??;

    let mut world = World::new(0);
    let start = |rank| world.host(format!("rank{rank}"), move |it| mean_gradient(&it, &id, rank));
    let ranks: Vec<_> = (0..RANKS).map(start).collect();
    world.run()?;
    for rank in ranks {
        assert_eq!(rank.join()??, [1.5, 8.0]);
    }
    Ok(())
}

#[test]
fn the_guide_shows_this_code() {
    let (_, code) = include_str!("collective_guide.rs").split_once("\n\n").unwrap();
    let (code, _) = code.split_once("\n#[test]\nfn the_guide").unwrap();
    let guide = include_str!("../../docs/collectives.md");
    assert!(guide.contains(code), "the program is now:\n{code}");
}
