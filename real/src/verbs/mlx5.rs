//! Keeps the mlx5 provider from writing to addresses that no key has checked.
//!
//! By default the NIC puts a small payload inside its completion, and the provider copies it to
//! the request's address during the poll (`copy_to_scat` in `providers/mlx5/qp.c`). That address
//! is plain data from safe code, and its region may be gone by then. So "scatter to CQE" is
//! turned off, which takes the provider's own creation call.

use std::mem;
use std::sync::LazyLock;

use libloading::os::unix::{Library, RTLD_NOW};
use rdma_sys::{
    ibv_context, ibv_create_qp, ibv_device, ibv_pd, ibv_qp, ibv_qp_init_attr, ibv_qp_init_attr_ex,
    ibv_qp_init_attr_mask,
};

const MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS: u64 = 1 << 0;
const MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE: u32 = 1 << 3;

/// `mlx5dv_qp_init_attr`. The provider reads the fields that the mask names.
#[repr(C)]
struct Extras {
    comp_mask: u64,
    create_flags: u32,
    unused: [u64; 3],
}

struct Provider {
    is_supported: unsafe extern "C" fn(*mut ibv_device) -> bool,
    create_qp: unsafe extern "C" fn(
        *mut ibv_context,
        *mut ibv_qp_init_attr_ex,
        *mut Extras,
    ) -> *mut ibv_qp,
    _library: Library,
}

/// libibverbs loads its providers to list devices. If this one is not loaded, no device is its.
static PROVIDER: LazyLock<Option<Provider>> = LazyLock::new(|| {
    // SAFETY: With RTLD_NOLOAD no initializer runs. The signatures are those of mlx5dv.h, and the
    // pointers are kept beside their library.
    unsafe {
        let library = Library::open(Some("libmlx5.so.1"), RTLD_NOW | libc::RTLD_NOLOAD).ok()?;
        Some(Provider {
            is_supported: *library.get(b"mlx5dv_is_supported\0").ok()?,
            create_qp: *library.get(b"mlx5dv_create_qp\0").ok()?,
            _library: library,
        })
    }
});

/// `ibv_create_qp`, with "scatter to CQE" off on a device that has it.
///
/// # Safety
///
/// The domain and the queues in `init` must be live, and of one context.
pub(super) unsafe fn create_qp(domain: *mut ibv_pd, init: &mut ibv_qp_init_attr) -> *mut ibv_qp {
    // SAFETY: The caller vouches for the objects, and a context keeps its device alive. The
    // extended struct is all integers and raw pointers.
    unsafe {
        let context = (*domain).context;
        let Some(mlx5) = PROVIDER.as_ref().filter(|mlx5| (mlx5.is_supported)((*context).device))
        else {
            return ibv_create_qp(domain, init);
        };
        let mut extended = ibv_qp_init_attr_ex {
            qp_context: init.qp_context,
            send_cq: init.send_cq,
            recv_cq: init.recv_cq,
            srq: init.srq,
            cap: init.cap,
            qp_type: init.qp_type,
            sq_sig_all: init.sq_sig_all,
            comp_mask: ibv_qp_init_attr_mask::IBV_QP_INIT_ATTR_PD.0,
            pd: domain,
            ..mem::zeroed()
        };
        let mut extras = Extras {
            comp_mask: MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
            create_flags: MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
            unused: [0; 3],
        };
        let queue_pair = (mlx5.create_qp)(context, &mut extended, &mut extras);
        init.cap = extended.cap;
        queue_pair
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loaded_provider_is_found() {
        // SAFETY: Its initializer only registers it with libibverbs, so it must stay loaded.
        mem::forget(unsafe { Library::new("libmlx5.so.1") }.expect("ibverbs-providers has it"));
        assert!(PROVIDER.is_some());
    }
}
