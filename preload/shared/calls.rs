//! Control calls. Each goes over the process's socket, and waits for its reply.
//!
//! An object is named by its address in the process, which the supervisor never follows.

use super::plain::{Plain, plain};

/// Room for a struct of libibverbs, or a command of the connection manager.
pub(crate) const BODY_LENGTH: usize = 352;

plain! {
    struct Message {
        code: u64,
        words: [u64; 7],
        body: [u8; BODY_LENGTH],
    }

    /// It may come with a descriptor.
    struct Reply {
        errno: i32,
        padding: u32,
        values: [u64; 3],
        /// How many bytes to take from the descriptors of the channel and of the context that the
        /// call was about, so that each is readable only while an event waits.
        stale_on_channel: u32,
        stale_on_context: u32,
        body: [u8; BODY_LENGTH],
    }

    /// The body of the reply to [`Call::Device`].
    struct Identity {
        name: [u8; 64],
        guid: u64,
    }
}

macro_rules! calls {
    ($($(#[$meta:meta])* $call:ident $({ $($field:ident),+ })? = $verb:literal,)+) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Call {
            $($(#[$meta])* $call $({ $($field: u64),+ })?,)+
        }

        enum Code {
            $($call,)+
        }

        impl Call {
            /// The function that makes it.
            pub(crate) fn verb(&self) -> &'static str {
                match self {
                    $(Self::$call { .. } => $verb,)+
                }
            }

            pub(crate) fn with_body(self, body: &[u8]) -> Message {
                let (code, words): (Code, &[u64]) = match self {
                    $(Self::$call $({ $($field),+ })? => (Code::$call, &[$($($field),+)?]),)+
                };
                let words = Plain::from_bytes(super::plain::bytes_of(words));
                Message { code: code as u64, words, body: Plain::from_bytes(body) }
            }

            pub(crate) fn of(message: &Message) -> Option<Self> {
                $(if message.code == Code::$call as u64 {
                    $(let [$($field,)+ ..] = message.words;)?
                    return Some(Self::$call $({ $($field),+ })?);
                })+
                None
            }
        }
    };
}

calls! {
    /// The ring has records. It gets no reply.
    Doorbell = "ibv_post_send",
    /// Gives the ring's memory, a random address for it, and whether sources are watched.
    Hello = "ibv_get_device_list",
    /// Says where the ring is mapped.
    Mapped { address } = "ibv_get_device_list",
    /// Returns once the ring is empty and completions have been published.
    Flush = "ibv_poll_cq",
    /// Gives the errno of the last record that asked for it, and the room left in its queue.
    Verdict = "ibv_post_send",
    Admit { pair, count } = "ibv_wr_complete",
    /// The body names what the program asked for.
    Unsupported { is_probe } = "an unsupported verb",
    Unmap { address, length } = "munmap",
    Exit = "exit",

    Device { nic } = "ibv_get_device_list",
    Open { context, nic } = "ibv_open_device",
    Close { context } = "ibv_close_device",
    QueryDevice { nic } = "ibv_query_device",
    QueryPort { nic, port } = "ibv_query_port",
    QueryGid { nic, port, index } = "ibv_query_gid",
    /// The body is a path under `/sys/class/infiniband/`. Gives a file with what it would hold.
    OpenAttribute = "open",
    /// Gives the kind of event, and its object or port.
    TakeEvent { context } = "ibv_get_async_event",

    CreateDomain { domain, context } = "ibv_alloc_pd",
    DestroyDomain { domain } = "ibv_dealloc_pd",
    Register { region, domain, address, length, iova, access } = "ibv_reg_mr",
    Deregister { region } = "ibv_dereg_mr",
    CreateWindow { window, domain, kind } = "ibv_alloc_mw",
    DestroyWindow { window } = "ibv_dealloc_mw",
    CreateHandle { handle, domain } = "ibv_create_ah",
    DestroyHandle { handle } = "ibv_destroy_ah",
    /// The body is a completion, and then the header of its datagram.
    ReplyPath { nic, port } = "ibv_init_ah_from_wc",

    CreateChannel { channel, context } = "ibv_create_comp_channel",
    DestroyChannel { channel } = "ibv_destroy_comp_channel",
    TakeCompletionEvent { channel } = "ibv_get_cq_event",
    CreateQueue { queue, context, size, channel, vector } = "ibv_create_cq",
    ResizeQueue { queue, size } = "ibv_resize_cq",
    DestroyQueue { queue } = "ibv_destroy_cq",
    Arm { queue, solicited_only } = "ibv_req_notify_cq",

    CreatePair { pair, domain, kind, sends, receives, shared, signal_all } = "ibv_create_qp",
    Modify { pair, mask } = "ibv_modify_qp",
    QueryPair { pair } = "ibv_query_qp",
    DestroyPair { pair } = "ibv_destroy_qp",
    CreateShared { shared, domain, max_wr, max_sge } = "ibv_create_srq",
    ArmShared { shared, limit } = "ibv_modify_srq",
    QueryShared { shared } = "ibv_query_srq",
    DestroyShared { shared } = "ibv_destroy_srq",

    /// Gives a descriptor that stands for `/dev/infiniband/rdma_cm`, and its inode.
    OpenManager = "rdma_create_event_channel",
    /// The body is what librdmacm wrote. Gives the address and length of the response, and after
    /// a migration how many bytes are stale on the old channel.
    Manage { inode } = "a call of librdmacm",
}
