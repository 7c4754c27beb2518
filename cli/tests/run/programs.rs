//! What a program may expect of its verbs. Each makes its own checks, and says so at its top.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::{Bench, Ended};

fn bench(program: &str) -> Bench {
    Bench::with(&format!("programs/{program}"), &[])
}

macro_rules! clean {
    ($($program:ident $flags:literal)+) => {$(
        #[test]
        #[ignore = "needs libibverbs"]
        fn $program() {
            bench(stringify!($program)).run(concat!($flags, " ./program")).succeeds_quietly();
        }
    )+};
}

clean! {
    looked_up "" dead_peer "" forks "" spins "" threads "" events "" deep_queues "" shared_buffer ""
    idle "" leaderless "" connections "--nics 2"
}

#[test]
#[ignore = "needs libibverbs"]
fn memory() {
    bench("memory").run("./program").exits(0).says("has since been unmapped");
}

#[test]
#[ignore = "needs libibverbs"]
fn an_unsupported_verb_is_named_once() {
    let ended = bench("unsupported").run("./program").exits(0);
    let verbs = ["ibv_attach_mcast", "ibv_reg_dmabuf_mr", "ibv_alloc_dm", "IBV_ACCESS_ON_DEMAND"];
    assert_eq!(ended.stderr.lines().count(), verbs.len(), "{}", ended.stderr);
    assert!(ended.stderr.lines().zip(verbs).all(|(line, verb)| line.contains(verb)));
    assert_eq!(ended.stdout, "");
}

/// Any that the shim lacked would get its objects from libibverbs.
#[test]
#[ignore = "needs libibverbs"]
fn every_verb_that_takes_an_object_is_replaced() {
    let exports = |library: &str| {
        let script =
            format!("nm -D --defined-only {library} | grep -o ' _\\?ibv_.*' | grep -v PRIVATE");
        let listed = Bench::new()
            .run(&format!("sh -c {}", shell_words::quote(&script)))
            .succeeds_quietly()
            .stdout;
        Vec::from_iter(listed.lines().map(|line| line.trim().split('@').next().unwrap().to_owned()))
    };
    let ours = exports("${LD_PRELOAD%%:*}");
    let mut left = exports("$(cc -print-file-name=libibverbs.so)");
    assert!(left.len() > 60, "{left:?}");
    let takes_none = ["_str", "_kern", "ibv_rate_to", "sysfs", "fork_range", "register_driver"];
    left.retain(|verb| !ours.contains(verb) && !takes_none.iter().any(|part| verb.contains(part)));
    assert_eq!(left, [] as [&str; 0]);
}

#[test]
#[ignore = "needs libibverbs"]
fn a_corrupt_ring_costs_only_its_process() {
    bench("scribbles").run("./program").exits(0).says("is cut off from its devices");
}

#[test]
#[ignore = "needs libibverbs"]
fn forbidden_memory_is_explained() {
    let bench = bench("forbidden");
    // A copy, which an ordinary user can reach. Nothing is forbidden to root.
    let copied = Command::new("cp").arg(env!("CARGO_BIN_EXE_muslin")).arg(bench.path("")).status();
    assert!(copied.unwrap().success());
    let mut command = Command::new(bench.path("muslin"));
    command.arg("run").arg(bench.path("program")).current_dir("/");
    if geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    Ended::of(&mut command).exits(0).says("forbids access to its memory").says("ptrace_scope");
}

#[test]
#[ignore = "needs libibverbs"]
fn an_interrupted_run_says_what_it_waited_for() {
    let bench = bench("never_received");
    let mut child =
        bench.command("./program").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let said = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("warning: receiver-not-ready"), "{said}");
}

#[test]
#[ignore = "needs libibverbs"]
fn a_profile_names_the_devices() {
    let bench = Bench::new();
    std::fs::write(bench.path("nic.toml"), "version = 1\ndevice.name = 'mlx5_8'").unwrap();
    let listed = bench.run("--profile nic.toml --nics 3 ibv_devices").succeeds_quietly().stdout;
    let names = listed.lines().skip(2).map(|line| line.split_whitespace().next().unwrap());
    assert_eq!(Vec::from_iter(names), ["mlx5_8", "mlx5_9", "mlx5_10"]);
}
