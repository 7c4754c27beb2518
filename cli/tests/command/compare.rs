//! `muslin compare`, with a second simulator in place of a device.

use crate::{exits, muslin, refuses};

fn compare(profile: &str, device: &str, rest: &str) -> std::process::Command {
    muslin(&format!("compare --backend sim --profile {profile} --device-profile {device} {rest}"))
}

/// The sides have different seeds, so this shows that no program's outcome depends on timing.
#[test]
fn strict_agrees_with_itself_and_reaches_everything() {
    let said = exits(0, &mut compare("strict", "strict", "--programs 2000")).stdout;
    assert!(said.contains("2000 run, 0 differed"), "{said}");
    assert!(said.contains("error table reached: 26 of 26") && !said.contains("\n  no "), "{said}");
}

#[test]
fn what_the_specification_leaves_open_is_no_difference() {
    exits(0, &mut compare("typical", "strict", "--programs 500 --seed 2000"));
}

#[test]
fn one_program_is_said_to_reach_little() {
    let said = exits(0, &mut compare("typical", "typical", "--programs 1")).stdout;
    assert!(said.contains("\n  no  ") && !said.contains("26 of 26"), "{said}");
}

#[test]
fn the_printed_command_replays_a_difference() {
    let difference = |said: &str| said.split("\n\n").nth(1).unwrap().to_owned();
    let found = difference(&exits(1, &mut compare("typical", "rxe", "--differences 1")).stdout);
    assert!(found.contains("simulator: ") && found.contains("device: "), "{found}");
    let (_, replay) = found.split_once("Replay: muslin ").unwrap();
    assert_eq!(difference(&exits(1, &mut muslin(replay)).stdout), found);
}

#[test]
fn arguments_that_cannot_work_are_refused() {
    refuses(&mut muslin("compare --backend sim"), "--device-profile");
    refuses(&mut muslin("compare --backend cuda"), "--backend verbs");
    refuses(&mut muslin("compare --backend verbs --device-profile rxe"), "needs `--backend sim`");
    refuses(&mut compare("rxe", "rxe", "--programs 0"), "--programs");
    refuses(&mut compare("rxe", "rxe", "--device none"), "none");
    refuses(&mut compare("rxe", "rxe", &format!("--seed {} --programs 2", u64::MAX)), "last seed");
}

/// Of Soft-RoCE's departures, those that show in statuses, states or memory.
const DEPARTURES: [&str; 21] = [
    "queues_refused_sends",
    "fences_block_resends",
    "held_sends_wait_for_a_post",
    "keeps_receives_posted_in_error",
    "flushes_local_errors",
    "refuses_short_atomics",
    "accepts_long_atomics",
    "refuses_misaligned_atomics",
    "bad_immediate_is_remote_access",
    "short_receive_is_malformed",
    "bad_receive_is_malformed",
    "hides_invalidated_keys",
    "no_send_error_state",
    "drops_long_datagrams",
    "drops_datagrams_that_do_not_fit",
    "sends_controlled_qkeys",
    "acknowledges_bad_invalidations",
    "invalidates_only_on_rc",
    "windows_open_their_whole_region",
    "failed_bind_spoils_the_window",
    "unfinished_write_deafens_uc",
];

#[test]
fn each_departure_is_found_and_shrunk() {
    for departure in DEPARTURES {
        let file = tempfile::NamedTempFile::new().unwrap();
        let profile = format!("version = 1\nbase = 'typical'\ndepartures.{departure} = true");
        std::fs::write(&file, profile).unwrap();
        let device = file.path().to_str().unwrap();
        let said =
            exits(1, &mut compare("typical", device, "--differences 1 --programs 5000")).stdout;
        assert!(said.contains("\n  1. ") && !said.contains("\n  5. "), "{departure}\n{said}");
    }
}
