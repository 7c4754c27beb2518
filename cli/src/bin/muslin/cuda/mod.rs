//! `--backend cuda`, and `muslin cuda`.

mod driver;
mod ipc;
mod kernels;
mod nccl;
mod timing;

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use muslin_cli::PacedStage;
use muslin_conformance::{Report, Stage, Subject};
use muslin_real::cuda::{Cuda, Function};

use crate::arguments::{Conformance, CudaCommand};
use crate::conformance::worker;
use crate::output::print;
use driver::CudaKernels;

pub(crate) fn run(command: &CudaCommand) -> Result<ExitCode> {
    match command {
        CudaCommand::Ipc(arguments) => return ipc::run(arguments),
        CudaCommand::Compile { architecture, file, options } => {
            write(file, &kernels::compile(architecture, options)?)?;
        }
        CudaCommand::Headers { folder } => {
            for (path, text) in muslin_real::cuda::headers() {
                write(&folder.join(path), text.as_bytes())?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn devices() -> Result<()> {
    (0..Cuda::count()?).try_for_each(|ordinal| {
        print(format_args!("GPU {ordinal}  {}\n", describe(Cuda::open(ordinal)?)))
    })
}

fn describe(cuda: Cuda) -> String {
    format!("{} ({})", cuda.name(), cuda.architecture())
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder
        .and_then(|()| fs::write(path, bytes))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn conformance(arguments: &Conformance) -> Result<ExitCode> {
    #[cfg(feature = "verbs")]
    if has_nic() {
        return conformance_on(
            muslin_cli::RealStage::new(arguments.time_limit()),
            "real",
            arguments,
        );
    }
    conformance_on(PacedStage, "simulated", arguments)
}

#[cfg(feature = "verbs")]
fn has_nic() -> bool {
    use muslin::Backend;

    let any = |host: &muslin_real::RealHost| host.devices().is_ok_and(|all| !all.is_empty());
    muslin_cli::RealStage::default().visit(any) == Ok(true)
}

fn conformance_on<S: Stage<Host: Subject> + Send + Sync + 'static>(
    stage: S,
    nic: &'static str,
    arguments: &Conformance,
) -> Result<ExitCode> {
    // Listing the cases needs no GPU, so it is opened only once they are to run.
    let loaded = Arc::new(OnceLock::<(Cuda, Function)>::new());
    let shared = Arc::clone(&loaded);
    let mut cases = muslin_conformance::gpu::cases(move |host: &S::Host, nic| {
        let (cuda, interpreter) = *shared.get().expect("the run has been prepared");
        CudaKernels::open(host, nic, cuda, interpreter)
    });
    cases.extend(nccl::cases());
    let load = || {
        let cuda = Cuda::open(0)?;
        let interpreter =
            kernels::load(cuda, arguments.kernels.as_deref())?.function("interpret")?;
        loaded.get_or_init(|| (cuda, interpreter));
        anyhow::Ok(cuda)
    };
    if arguments.worker.is_some() {
        load()?;
        return worker::run(cases, arguments, move |case, device, _| {
            stage.play(0, case.script(device))
        });
    }
    crate::conformance::run_on(stage, cases, arguments, |report: &mut Report| {
        report.gpu = Some(describe(load()?));
        (report.backend, report.nic) = ("cuda".into(), Some(nic.into()));
        Ok(())
    })
}
