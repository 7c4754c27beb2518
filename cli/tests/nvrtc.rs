//! All CUDA source, through NVIDIA's compiler. These need libnvrtc 13 and no GPU.

use std::process::Command;

use muslin_real::cuda::compile;

const STRICT: &str = "--warning-as-error=all-warnings";

fn own_kernels(architecture: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_muslin"));
    command.args(["cuda", "compile", "--architecture", architecture]).arg(file.path());
    assert!(command.args(["--", STRICT]).status().unwrap().success());
    std::fs::read(file).unwrap()
}

fn ptx(body: &str) -> Result<String, String> {
    let source = format!(
        "#include \"muslin/device.cuh\"\nusing namespace muslin;\n\
         extern \"C\" __global__ void kernel(MemoryList list, Buffer buffer) {{ {body} }}"
    );
    let ptx =
        compile("kernel.cu", &source, "compute_80", &[STRICT]).map_err(|it| it.to_string())?;
    Ok(String::from_utf8(ptx).unwrap())
}

#[test]
#[ignore = "needs NVRTC"]
fn every_kernel_compiles_with_no_warning() {
    for architecture in ["sm_80", "sm_90"] {
        assert!(own_kernels(architecture).starts_with(b"\x7fELF"));
        for source in [include_str!("cuda/squares.cu"), include_str!("cuda/probes.cu")] {
            compile("kernel.cu", source, architecture, &[STRICT]).unwrap();
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_status_cannot_be_ignored() {
    let error = ptx("list.put_multi(1, Post::lazy());").unwrap_err();
    assert!(error.contains("kernel.cu(3)") && error.contains("nodiscard"), "{error}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_blocks_put_is_wide_and_its_counter_follows_a_barrier_and_a_system_fence() {
    let ptx = ptx("(void)list.put_multi<Level::Block>(1, Post::no_delay());").unwrap();
    let copy = ptx.rsplit_once(".func _ZN6muslin6detail4copy").unwrap().1;
    for wide in ["ld.v2.u64", "st.v2.u64"] {
        assert!(
            copy.split("\n}").next().unwrap().matches(wide).count() >= 4,
            "{wide} is not unrolled"
        );
    }
    let mut rest = ptx.split_once(".entry kernel").unwrap().1.split_once("\n}").unwrap().0;
    for next in ["copyILNS_5LevelE2", "bar.sync", "fence.acq_rel.sys", "red.release.sys.add.u64"] {
        rest = rest.split_once(next).expect(next).1;
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn counters_are_acquired_and_released_for_the_whole_system() {
    let body = "u64 n = 0; (void)buffer.counter_read(0, n); (void)buffer.counter_write(8, n);";
    let ptx = ptx(body).unwrap();
    let kernel = ptx.split_once(".entry kernel").unwrap().1.split_once("\n}").unwrap().0;
    assert!(kernel.contains("ld.acquire.sys.u64") && kernel.contains("st.release.sys.u64"));
}
