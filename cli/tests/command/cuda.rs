//! What the CUDA commands do with no GPU.

use crate::{exits, muslin, refuses};

#[test]
fn with_no_gpu_it_exits_2_and_says_why() {
    for command in ["devices --backend cuda", "conformance --backend cuda", "cuda ipc"] {
        // This hides the GPUs of a machine that has some.
        let ended = exits(2, muslin(command).env("CUDA_VISIBLE_DEVICES", ""));
        let causes = ["libcuda.so.1 was not found; install", "sees no GPU"];
        assert!(causes.iter().any(|cause| ended.stderr.contains(cause)), "{}", ended.stderr);
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn it_lists_the_gpu_and_collective_groups_and_nothing_else() {
    let listed = exits(0, &mut muslin("conformance --backend cuda --list")).stdout;
    let group = |name| exits(0, muslin("conformance --list --filter").arg(name)).stdout;
    assert_eq!(listed, group("gpu/") + &group("collective/"));
}

#[test]
fn flags_of_another_back_end_are_refused() {
    refuses(&mut muslin("conformance --backend cuda --seed 1"), "--seed is for the simulator");
    refuses(&mut muslin("conformance --kernels file"), "--kernels needs `--backend cuda`");
}

#[test]
fn the_written_headers_include_only_each_other() {
    let folder = tempfile::tempdir().unwrap();
    exits(0, muslin("cuda headers").arg(folder.path()));
    let mut unread = vec!["muslin/device.cuh".to_owned()];
    let mut has_statuses = false;
    while let Some(path) = unread.pop() {
        let text = std::fs::read_to_string(folder.path().join(&path)).expect(&path);
        let includes = text.lines().filter_map(|line| line.strip_prefix("#include "));
        unread.extend(includes.map(|path| path.trim_matches('"').to_owned()));
        has_statuses |= text.contains("EndpointTimeout = -80,");
    }
    assert!(has_statuses);
}
