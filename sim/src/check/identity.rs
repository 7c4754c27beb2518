//! What the running test is called, and the command that runs it again.

use std::cell::Cell;
use std::{env, thread};

use super::environment::SEEDS;

thread_local! {
    static CHECKS_BEGUN: Cell<u32> = const { Cell::new(0) };
}

/// A name that is safe as a file's, such as `store.tests.puts_survive`.
///
/// A test's second check gets a number, since its input may be of another type.
pub(super) fn file_name(given: Option<&str>) -> String {
    let name = given.map_or_else(default_name, str::to_owned).replace("::", ".");
    let is_plain = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let name = name.replace(|c| !is_plain(c), "_");
    if name.is_empty() || name.starts_with('.') { format!("_{name}") } else { name }
}

fn default_name() -> String {
    let binary = env::current_exe().unwrap_or_default();
    let binary = binary.file_stem().unwrap_or_default().to_string_lossy();
    let is_cargo_hash = |text: &str| text.len() == 16 && u64::from_str_radix(text, 16).is_ok();
    let mut name = match binary.rsplit_once('-') {
        Some((target, hash)) if is_cargo_hash(hash) => target.to_owned(),
        _ => binary.into_owned(),
    };
    name.extend(test_name().map(|test| format!(".{test}")));
    match CHECKS_BEGUN.replace(CHECKS_BEGUN.get() + 1) {
        0 => name,
        earlier => format!("{name}-{}", earlier + 1),
    }
}

/// The test harness names each test's thread after it.
fn test_name() -> Option<String> {
    thread::current().name().filter(|name| *name != "main").map(str::to_owned)
}

/// With a seed it needs no saved file, so it also replays a failure from another machine.
pub(super) fn replay_command(seed: Option<u64>) -> String {
    let words: Vec<String> = match (test_name(), env::var("CARGO_PKG_NAME")) {
        (Some(test), Ok(package)) => {
            let words =
                ["cargo", "test", "-p", &package, "--", "--include-ignored", "--exact", &test];
            let wants_ignored =
                env::args_os().any(|word| word == "--ignored" || word == "--include-ignored");
            words
                .into_iter()
                .filter(|word| wants_ignored || *word != "--include-ignored")
                .map(str::to_owned)
                .collect()
        }
        _ => env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
    };
    let seeds = seed.map(|seed| format!("{SEEDS}={seed}..={seed} "));
    seeds.unwrap_or_default() + &shell_words::join(words)
}
