//! `--backend verbs`, which a build may lack.

/// This machine's RDMA devices.
#[cfg(feature = "verbs")]
pub(crate) fn stage() -> anyhow::Result<muslin_cli::RealStage> {
    Ok(muslin_cli::RealStage::default())
}

/// Always an error. The type is there so that callers compile as they are.
#[cfg(not(feature = "verbs"))]
pub(crate) fn stage() -> anyhow::Result<muslin_cli::SimStage> {
    anyhow::bail!(
        "this muslin was built without the verbs back end, so it can reach no RDMA device; \
         install libibverbs-dev, librdmacm-dev and libclang-dev, then build it with \
         `cargo build --release -p muslin-cli --features verbs`"
    )
}
