//! Ranks that start under a launcher. The variables' names are from each launcher's manual.

use std::path::Path;
use std::time::Duration;
use std::{fs, os::unix::fs::PermissionsExt};

use muslin::Host;
use muslin_protocols::collective::{
    CliqueId, CollectiveErrorKind as Kind, Context, Launch, Reduction, Result,
};
use muslin_sim::{SimHost, World};

const SECOND: Duration = Duration::from_secs(1);
const FILE: (&str, &str) = ("MUSLIN_CLIQUE_FILE", "clique");

fn launch(variables: &[(&str, &str)]) -> Result<Launch> {
    Launch::from_variables(|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()))
}

/// Starts these ranks of three, each after its delay, and gives each one's sum of all ranks.
fn job(channel: (&'static str, String), delays: &[(usize, Duration)]) -> Vec<Result<u32>> {
    job_in(World::new(1), channel, delays)
}

fn job_in(
    mut world: World,
    channel: (&'static str, String),
    delays: &[(usize, Duration)],
) -> Vec<Result<u32>> {
    let start = |&(rank, delay): &(usize, Duration)| {
        let variables =
            [("RANK", &*rank.to_string()), ("WORLD_SIZE", "3"), (channel.0, &channel.1)];
        let launch = launch(&variables).unwrap();
        world.host(format!("node{rank}"), move |host| {
            host.sleep(delay);
            let mut communicator = launch.join(&host, &Context::open(&host)?, 60 * SECOND)?;
            let mut sum = [rank as u32 + 1];
            communicator.arrays().all_reduce_in_place(&mut sum, Reduction::Sum)?;
            Ok(sum[0])
        })
    };
    let hosts: Vec<_> = delays.iter().map(start).collect();
    world.run().unwrap();
    hosts.into_iter().map(|host| host.join().unwrap()).collect()
}

fn through(path: &Path) -> (&'static str, String) {
    (FILE.0, path.display().to_string())
}

fn on_node0<T: 'static>(body: impl FnOnce(SimHost) -> T + 'static) -> T {
    let mut world = World::new(2);
    let host = world.host("node0", body);
    world.run().unwrap();
    host.join().unwrap()
}

const RANK_0_LATE: [(usize, Duration); 3] = [(0, SECOND), (1, Duration::ZERO), (2, Duration::ZERO)];

#[test]
fn each_launcher_gives_rank_count_and_local_rank() {
    for [rank, count, local] in [
        ["RANK", "WORLD_SIZE", "LOCAL_RANK"],
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
        ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"],
        ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"],
    ] {
        let it = launch(&[(rank, "5"), (count, " 8\n"), (local, "1"), FILE]).unwrap();
        assert_eq!((it.rank(), it.count(), it.local_rank()), (5, 8, Some(1)), "{rank}");
    }
}

#[test]
fn a_launcher_inside_a_slurm_job_wins() {
    for [rank, count] in [["RANK", "WORLD_SIZE"], ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"]]
    {
        let slurm = [("SLURM_PROCID", "0"), ("SLURM_NTASKS", "2"), ("SLURM_LOCALID", "0")];
        let it = launch(&[&slurm[..], &[(rank, "5"), (count, "8"), FILE]].concat()).unwrap();
        assert_eq!((it.rank(), it.count(), it.local_rank()), (5, 8, None));
    }
}

#[test]
fn a_wrong_environment_is_named() {
    let (rank, count) = (("RANK", "1"), ("WORLD_SIZE", "2"));
    for (variables, kind, words) in [
        (&[][..], Kind::Launcher, "no launcher"),
        (&[rank, ("WORLD_SIZE", "")], Kind::Launcher, "no launcher"),
        (&[("RANK", "-1"), count], Kind::Launcher, "RANK is \"-1\""),
        (&[("RANK", "2"), count], Kind::Launcher, "RANK is 2, but WORLD_SIZE is 2"),
        (&[rank, count], Kind::Launcher, "set MUSLIN_CLIQUE_FILE"),
        (&[rank, count, FILE, ("MUSLIN_CLIQUE_ID", "00")], Kind::Launcher, "not both"),
        (&[rank, count, ("MUSLIN_CLIQUE_ID", "00")], Kind::CliqueId, "MUSLIN_CLIQUE_ID: a clique"),
    ] {
        let error = launch(variables).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn one_rank_needs_no_id() {
    let launch = launch(&[("RANK", "0"), ("WORLD_SIZE", "1")]).unwrap();
    let count = on_node0(move |host| {
        launch.join(&host, &Context::open(&host)?, SECOND).map(|communicator| communicator.count())
    });
    assert_eq!(count, Ok(1));
}

#[test]
fn the_id_travels_in_a_variable() {
    let id = on_node0(|host| CliqueId::served_by_rank_0(&host, "node0:7471")).unwrap();
    let text = format!("{}\r\n", id.to_string().to_uppercase());
    assert_eq!(job(("MUSLIN_CLIQUE_ID", text), &RANK_0_LATE), [Ok(6), Ok(6), Ok(6)]);
}

#[test]
fn the_id_travels_in_a_file_that_is_then_removed() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(job(through(&folder.path().join("id")), &RANK_0_LATE), [Ok(6), Ok(6), Ok(6)]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn only_its_user_can_read_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("id");
    let launch = launch(&[("RANK", "0"), ("WORLD_SIZE", "2"), (FILE.0, path.to_str().unwrap())]);
    let mode = on_node0(move |host| {
        let rank_0 = host.clone();
        host.spawn(move || launch?.join(&rank_0, &Context::open(&rank_0)?, SECOND).map(drop));
        host.sleep(SECOND);
        fs::metadata(path).unwrap().permissions().mode()
    });
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn the_file_of_an_earlier_job_does_no_harm() {
    let stale = on_node0(|host| Context::open(&host)?.generate_clique_id()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, stale.to_string()).unwrap();
    assert_eq!(job(through(file.path()), &RANK_0_LATE), [Ok(6), Ok(6), Ok(6)]);
}

#[test]
fn a_rank_tries_the_new_id_however_the_old_one_fails() {
    let (file, mut world) = (tempfile::NamedTempFile::new().unwrap(), World::new(1));
    let path = file.path().to_owned();
    let earlier = world.host("earlier", move |host| {
        let context = Context::open(&host)?;
        let id = context.generate_clique_id()?;
        fs::write(path, id.to_string()).unwrap();
        host.sleep(3 * SECOND);
        context.create_communicator(&id, 2, 0).map(drop)
    });
    let delays = [(0, 2 * SECOND), (1, SECOND), (2, SECOND)];
    assert_eq!(job_in(world, through(file.path()), &delays), [Ok(6), Ok(6), Ok(6)]);
    assert_eq!(earlier.join().unwrap().unwrap_err().kind(), Kind::Rank);
}

#[test]
fn a_pipe_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("id");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    for result in job(through(&path), &RANK_0_LATE) {
        assert!(result.unwrap_err().to_string().contains("not a regular file"));
    }
}

#[test]
fn another_file_is_not_overwritten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "results").unwrap();
    let [rank_0, rank_1] = &job(through(file.path()), &RANK_0_LATE[..2])[..] else { panic!() };
    assert!(rank_0.as_ref().unwrap_err().to_string().contains("something else than a clique id"));
    assert_eq!(rank_1.as_ref().unwrap_err().kind(), Kind::CliqueId);
    assert_eq!(fs::read_to_string(file).unwrap(), "results");
}

#[test]
fn a_rank_gives_up_on_a_file_that_never_comes() {
    let folder = tempfile::tempdir().unwrap();
    let error = job(through(&folder.path().join("id")), &[(1, SECOND)]).remove(0).unwrap_err();
    assert!(error.kind() == Kind::TimedOut && error.to_string().contains("rank 0 did not write"));
}
